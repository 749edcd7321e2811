import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'

import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'

import { directory, environment, rawStdio, request } from './support/mcp.js'
import { eventually, startServer } from './support/server.js'
import { getFromHost } from './support/wire.js'

// Revision 2026-07-28, which has no handshake, beside the older ones. The client is version 2 of
// the official SDK, which speaks both kinds.

const { server } = await startServer({ flags: ['--domain', 'hutch.test'] })

const stateless = '2026-07-28'
const key = (name) => `io.modelcontextprotocol/${name}`
const meta = (revision = stateless) => ({ [key('protocolVersion')]: revision, [key('clientCapabilities')]: {} })

const transports = {
  stdio: (name) =>
    new StdioClientTransport({
      command: process.env.HUTCH_PROGRAM,
      args: ['mcp'],
      env: environment({ HUTCH_STATE_DIR: join(directory, name) }),
    }),
  http: (name) =>
    new StreamableHTTPClientTransport(new URL(`/mcp/${encodeURIComponent(name)}`, server.url), {
      requestInit: { headers: { Authorization: `Bearer ${server.key}` } },
    }),
}

async function connect(t, transport, mode) {
  const client = new Client({ name: 'interop', version: '2' }, { versionNegotiation: { mode } })
  t.after(() => client.close())
  await client.connect(transports[transport](t.name))
  const call = (name, args, options) => client.callTool({ name, arguments: args }, options)
  const run = async (command, options) => (await call('execute_command', { command }, options)).structuredContent
  const running = async () =>
    (await call('list_processes', {})).structuredContent.processes.filter(({ running }) => running).length
  return { client, call, run, running }
}

function post(message, headers = {}) {
  const mirrored = { 'MCP-Protocol-Version': stateless, 'Mcp-Method': message.method, 'Mcp-Name': message.params?.name }
  const given = Object.entries({ ...mirrored, ...headers }).filter(([, value]) => value !== undefined)
  return server.call('POST', '/mcp/raw', JSON.stringify(message), Object.fromEntries(given))
}

for (const transport of Object.keys(transports)) {
  for (const [mode, agreed] of [['legacy', '2025-11-25'], ['auto', stateless], [{ pin: stateless }, stateless]]) {
    test(`${transport}, ${mode.pin ?? mode}: tools are listed, called, followed and cancelled`, async (t) => {
      const { client, call, run, running } = await connect(t, transport, mode)
      assert.equal(client.getNegotiatedProtocolVersion(), agreed)
      assert.equal(client.getServerVersion().name, 'hutch')
      assert.match(client.getInstructions(), /isolated Linux sandbox/)
      assert.ok((await client.listTools()).tools.some(({ name }) => name === 'execute_command'))
      assert.equal((await run('echo wörld')).stdout, 'wörld\n')
      assert.equal((await call('read_file', { path: 'absent' })).isError, true)
      await assert.rejects(call('launch', {}), { code: -32602 })

      for (const follows of [true, false]) {
        const turn = new AbortController()
        const reports = []
        const onprogress = follows ? ({ message }) => reports.push(message) : undefined
        const slow = run('echo step one; sleep 600', { signal: turn.signal, onprogress })
        await eventually(async () => (follows ? reports.includes('step one') : (await running()) === 1))
        turn.abort()
        await assert.rejects(slow)
        await eventually(async () => (await running()) === 0)
      }
    })
  }

  test(`${transport}: clients of both kinds find the same files`, async (t) => {
    const older = await connect(t, transport, 'legacy')
    await older.run('echo kept >note')
    await older.client.close()
    // On stdio this client first probes with a process of its own, which must not take the session.
    assert.equal((await (await connect(t, transport, 'auto')).run('cat note')).stdout, 'kept\n')
  })

  test(`${transport}: a subscription is acknowledged, with nothing in it, and ends`, async (t) => {
    const { client } = await connect(t, transport, 'auto')
    const subscription = await client.listen({ toolsListChanged: true })
    assert.deepEqual(subscription.honoredFilter, {})
    assert.equal(await subscription.closed, 'graceful')
  })
}

test('each request is judged by the revision that it names', async (t) => {
  const raw = rawStdio(t)
  await raw.ask(request(0, 'initialize', { protocolVersion: '2025-11-25' }))
  for (const [method, _meta, code, status] of [
    ['tools/list', meta('2099-01-01'), -32022, 400],
    ['tools/list', { [key('protocolVersion')]: stateless }, -32602, 400],
    ['tools/list', meta(7), -32602, 400],
    ['server/discover', undefined, -32602, 400],
    ['ping', meta(), -32601, 404],
    ['initialize', meta(), -32601, 404],
  ]) {
    const message = request('a', method, { _meta })
    const response = await post(message, code === -32022 ? { 'MCP-Protocol-Version': '2099-01-01' } : {})
    assert.equal(response.status, status)
    for (const { id, error } of [await raw.ask(message), await response.json()]) {
      assert.deepEqual([id, error.code], ['a', code])
      assert.equal(error.data?.supported[0], code === -32022 ? stateless : undefined)
    }
  }
  for (const message of [request(1, 'ping'), { jsonrpc: '2.0', method: 'notifications/initialized' }]) {
    const response = await post(message, { 'MCP-Protocol-Version': 'caf\xe9' })
    assert.deepEqual([response.status, (await response.json()).error.code], [400, -32022])
  }
  const newer = (await raw.ask(request(1, 'tools/list', { _meta: meta() }))).result
  assert.deepEqual([newer.resultType, newer.cacheScope, newer._meta[key('serverInfo')].name], ['complete', 'private', 'hutch'])
  assert.deepEqual((await raw.ask(request(2, 'tools/list'))).result, { tools: newer.tools })
  assert.match((await rawStdio(t).ask([request(3, 'tools/list', { _meta: meta() })])).error.message, /no batches/)
})

test('a call whose headers and body disagree is not run', async () => {
  const touch = (name) =>
    request(1, 'tools/call', { name: 'execute_command', arguments: { command: `touch ${name}` }, _meta: meta() })
  for (const headers of [
    { 'Mcp-Name': 'read_file' },
    { 'Mcp-Name': undefined },
    { 'Mcp-Name': '=?base64?=' },
    { 'Mcp-Method': 'tools/list' },
    { 'MCP-Protocol-Version': '2025-11-25' },
    { 'MCP-Protocol-Version': undefined },
  ]) {
    const response = await post(touch('refused'), headers)
    assert.deepEqual([response.status, (await response.json()).error.code], [400, -32020])
  }
  const encoded = await post(touch('allowed'), { 'Mcp-Name': `=?base64?${btoa('execute_command')}?=` })
  assert.equal((await encoded.json()).result.isError, false)
  assert.equal(encoded.headers.get('Mcp-Session-Id'), null)
  assert.equal(await server.sh('raw', 'ls'), 'allowed\n')
})

test("every site of a server on loopback refuses a name that is not the server's", async () => {
  const { uid } = await server.must('PUT', 'named', {})
  const headers = { 'X-API-Key': server.key }
  for (const [prefix, path, status] of [
    ['', '/health', 200],
    ['', '/v1/sandboxes', 200],
    ['api.', '/v2/sandboxes', 200],
    ['', '/mcp/named', 405],
    [`8000-${uid}.`, '/', 401],
  ]) {
    for (const name of ['localhost:1', 'hutch.test']) {
      assert.equal((await getFromHost(server, prefix + name, path, headers)).status, status)
    }
    const refused = await getFromHost(server, `${prefix}rebound.test`, path, headers)
    assert.equal(refused.status, 403)
    assert.match(refused.body, /rebound\.test.*--domain/)
  }
})
