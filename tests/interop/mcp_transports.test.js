import assert from 'node:assert/strict'
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { test } from 'node:test'

import { LATEST_PROTOCOL_VERSION, SUPPORTED_PROTOCOL_VERSIONS } from '@modelcontextprotocol/sdk/types.js'

import { command, directory, overHttp, overStdio, rawStdio, request } from './support/mcp.js'
import { eventually, startServer } from './support/server.js'

// What is particular to `hutch mcp` and to /mcp/NAME, and what no well-behaved client sends.

const { server } = await startServer()

const tooLarge = 'x'.repeat(17 << 20)
const initialize = (protocolVersion) => request(0, 'initialize', { protocolVersion })

function post(body, headers = {}, path = '/mcp/raw') {
  const text = typeof body === 'string' ? body : JSON.stringify(body)
  return server.call('POST', path, text, { Accept: 'application/json, text/event-stream', ...headers })
}

async function newDirectory(name) {
  await mkdir(join(directory, name), { recursive: true })
  return join(directory, name)
}

test("each of the SDK's revisions is agreed to, and for any other the newest is offered", async (t) => {
  const raw = rawStdio(t)
  for (const asked of [...SUPPORTED_PROTOCOL_VERSIONS, '1999-01-01', '2026-07-28']) {
    const agreed = SUPPORTED_PROTOCOL_VERSIONS.includes(asked) ? asked : LATEST_PROTOCOL_VERSION
    assert.equal((await raw.ask(initialize(asked))).result.protocolVersion, agreed)
    assert.equal((await (await post(initialize(asked))).json()).result.protocolVersion, agreed)
  }
})

test('a malformed message gets an error, under its id if it has one', async (t) => {
  const raw = rawStdio(t)
  const deep = `{"jsonrpc":"2.0","params":${'['.repeat(100_000)}${']'.repeat(100_000)},"id":4}`
  const wide = request(40, 'ping', { values: Array(100_001).fill(0) })
  for (const [message, id, code] of [
    ['{"jsonrpc":', undefined, -32700],
    [command('a"}', 'echo \ud800'), 'a"}', -32700],
    ['42', undefined, -32600],
    [wide, 40, -32600],
    ['[]', undefined, -32600],
    [{ id: 1, method: 'ping' }, 1, -32600],
    [request({}, 'ping'), undefined, -32600],
    [request(2, 'tools/call', { name: 'list_files', arguments: [] }), 2, -32602],
    [request(3, 'initialize'), 3, -32602],
    [deep, 4, -32600],
  ]) {
    const response = await post(message)
    assert.equal(response.status, code === -32602 ? 200 : 400)
    for (const answer of [await raw.ask(message), await response.json()]) {
      assert.deepEqual([answer.id, answer.error.code], [id, code])
    }
  }
  raw.send('\r')
  raw.send({ jsonrpc: '2.0', method: 'notifications/unheard_of' })
  raw.send({ jsonrpc: '2.0', id: 5, result: {} })
  assert.deepEqual(await raw.ask(request(6, 'ping')), { jsonrpc: '2.0', id: 6, result: {} })
})

test('an oversized message is refused to its sender, and the server goes on', async (t) => {
  for (const [agent, code] of [
    [await overStdio(t), -32600],
    [await overHttp(t, server, 'large'), 413],
  ]) {
    await assert.rejects(agent.call('write_file', { path: 'a', content: tooLarge }), { code })
    assert.equal((await agent.run('echo on')).stdout, 'on\n')
  }
})

test('a batch is answered as one, in the revision that has batches', async (t) => {
  const raw = rawStdio(t)
  const batch = [command(1, 'true'), { jsonrpc: '2.0', method: 'notifications/initialized' }, request(2, 'ping')]
  await raw.ask(initialize('2025-03-26'))
  for (const answers of [await raw.ask(batch), await (await post(batch)).json()]) {
    assert.deepEqual(answers.map(({ id, result }) => result && id).sort(), [1, 2])
  }
  await raw.ask(initialize('2025-06-18'))
  assert.match((await raw.ask(batch)).error.message, /no batches/)
  assert.equal((await post(batch, { 'MCP-Protocol-Version': '2025-06-18' })).status, 400)
})

test('a provider without processes lists no tool for them, and says so if asked', async (t) => {
  const files = await overStdio(t, ['--provider', 'files'])
  const monty = await overStdio(t, ['--provider', 'monty'])
  assert.deepEqual(monty.tools.map(({ name }) => name), ['execute_command'])
  assert.equal(monty.tools[0].inputSchema.properties.background, undefined)
  assert.equal((await monty.run('6 * 7')).text, '42\n[exited with code 0]')
  for (const result of [
    await files.call('kill_process', { pid: 1 }),
    await monty.call('kill_process', { pid: 1 }),
    await monty.call('execute_command', { command: '1', background: true }),
  ]) {
    assert.equal(result.isError, true)
    assert.equal(result.content[0].text, 'feature_not_supported: Sandbox does not support processes')
  }
})

for (const [way, leave, notice] of [
  ['closes stdin', (child) => child.stdin.end(), /^hutch: the end of stdin cancelled 1 call\. .*\n$/],
  ['sends SIGTERM', (child) => child.kill('SIGTERM'), /^$/],
]) {
  test(`a temporary sandbox starts on first use, and is destroyed when the client ${way}`, async (t) => {
    const TMPDIR = await newDirectory(way)
    const written = async () => (await readdir(TMPDIR, { recursive: true })).join('\n')
    const raw = rawStdio(t, ['--temporary'], { TMPDIR })
    await raw.ask(initialize(LATEST_PROTOCOL_VERSION))
    await raw.ask(request(1, 'tools/list'))
    assert.doesNotMatch(await written(), /local\//)

    raw.send(command(2, 'touch marker; sleep 600'))
    await eventually(async () => (await written()).includes('marker'))
    assert.match((await raw.ask(command(2, 'true'))).error.message, /under way already/)
    leave(raw.child)
    const { id, result } = await raw.next()
    assert.deepEqual([id, result.structuredContent.ending], [2, 'killed'])
    assert.deepEqual(await raw.exit, [0, null])
    assert.equal(await raw.next(), null)
    assert.match(await raw.stderr, notice)
    assert.doesNotMatch(await written(), /local/)
  })
}

test('a client that has stopped reading does not keep the server from ending', async (t) => {
  const raw = rawStdio(t)
  await raw.ask(request(0, 'ping'))
  raw.child.stdout.pause()
  raw.send(Array.from({ length: 200 }, (_, id) => JSON.stringify(request(id, 'tools/list'))).join('\n'))
  await eventually(() => raw.child.stdout.readableLength >= raw.child.stdout.readableHighWaterMark)
  raw.child.kill('SIGTERM')
  assert.deepEqual(await raw.exit, [0, null])
})

test("--session keeps the files, beside other sessions and in a server's state directory", async (t) => {
  const env = { HUTCH_STATE_DIR: join(server.directory, 'state') }
  const [first, other] = await Promise.all(['a/b', '..'].map((name) => overStdio(t, ['--session', name], env)))
  await first.run('echo kept >note')
  assert.equal((await other.run('cat note')).exit_code, 1)

  await first.client.close()
  const changed = rawStdio(t, ['--session', 'a/b', '--provider', 'monty'], env)
  changed.child.stdin.end()
  assert.deepEqual(await changed.exit, [125, null])
  assert.match(await changed.stderr, /made with the profile 'local', not 'monty'/)

  const second = await overStdio(t, ['--session', 'a/b'], env)
  assert.equal((await second.run('cat note')).stdout, 'kept\n')
})

test("run's options apply, and a mount that fails is an error", async (t) => {
  const shared = await newDirectory('shared')
  await writeFile(join(shared, 'in'), 'from the host')
  const agent = await overStdio(t, ['--mount', `${shared}:/work`])
  await agent.run('cp /work/in /work/out')
  assert.equal(await readFile(join(shared, 'out'), 'utf8'), 'from the host')

  const broken = await overStdio(t, ['--mount', `${shared}/absent:/work`])
  const result = await broken.call('execute_command', { command: 'true' })
  assert.equal(result.isError, true)
  assert.match(result.content[0].text, /not ready: The mount at \/work failed/)

  for (const flags of [['--memory', 'lots'], ['--json', '--memory', 'lots'], ['--json', '--lots']]) {
    const raw = rawStdio(t, flags)
    assert.deepEqual([await raw.exit, await raw.next()], [[125, null], null])
    assert.match(await raw.stderr, /lots/)
  }
})

test('/mcp/NAME is the session NAME, for every client and for the other APIs', async (t) => {
  const [one, two] = [await overHttp(t, server, 'chat é/1'), await overHttp(t, server, 'chat é/1')]
  assert.notEqual(one.transport.sessionId, two.transport.sessionId)
  const info = async () => (await server.call('GET', `/v1/sandboxes/${encodeURIComponent('chat é/1')}`)).json()
  assert.equal((await info()).status, 'pending')

  // Both calls have the same request id.
  const turn = new AbortController()
  const cancelled = one.run('sleep 600', {}, { signal: turn.signal })
  const spared = two.run('until test -e go; do sleep 0.05; done')
  await eventually(async () => (await one.running()) === 2)
  turn.abort()
  await assert.rejects(cancelled)
  await eventually(async () => (await one.running()) === 1)
  await one.run('touch go')
  assert.equal((await spared).exit_code, 0)

  await two.transport.terminateSession()
  assert.equal((await info()).status, 'running')
})

test('/mcp/NAME refuses what the specification and the key do not allow', async () => {
  const ping = request(1, 'ping')
  for (const [response, status] of [
    [await post(ping, { 'X-API-Key': 'wrong' }, '/mcp/unopened'), 401],
    [await post(ping, { Origin: 'http://elsewhere.example' }, '/mcp/unopened'), 403],
    [await post(ping, {}, '/mcp/%ff'), 400],
    [await post(ping, {}, '/mcp'), 404],
    [await server.call('GET', '/mcp/unopened'), 405],
  ]) {
    const { id, error } = await response.json()
    assert.deepEqual([response.status, error.code], [status, -32600])
    assert.equal(id, status === 400 ? 1 : undefined)
  }
  assert.equal((await server.call('GET', '/v1/sandboxes/unopened')).status, 404)
  assert.equal((await post(ping, { Origin: server.url })).status, 200)
  assert.equal((await post({ jsonrpc: '2.0', method: 'notifications/initialized' })).status, 202)
})
