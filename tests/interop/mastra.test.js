import assert from 'node:assert/strict'
import { test } from 'node:test'

import { eventually, startServer } from './support/server.js'

const { server, e2b, E2BSandbox } = await startServer({ mastra: true })

const sandboxesOf = (id) =>
  e2b.Sandbox.list({ query: { metadata: { 'mastra-sandbox-id': id } } }).nextItems()

test('a session runs commands, and is found again by its id', async () => {
  const id = 'chat/42 é'
  const sandbox = new E2BSandbox({ id, env: { WHO: 'mastra' } })
  await sandbox.writeFiles([
    { path: '/home/user/a/one', content: 'hello ' },
    { path: '/home/user/two', content: Buffer.from('from ') },
  ])
  const result = await sandbox.executeCommand('cat a/one two; echo $WHO')
  assert.deepEqual([result.stdout, result.exitCode], ['hello from mastra\n', 0])

  await sandbox._stop()
  assert.equal((await sandboxesOf(id))[0].state, 'paused')
  const later = new E2BSandbox({ id })
  assert.equal((await later.executeCommand('cat', ['two'])).stdout, 'from ')
  assert.equal((await sandboxesOf(id)).length, 1)

  await later._destroy()
  assert.deepEqual(await sandboxesOf(id), [])
  assert.equal((await new E2BSandbox({ id }).executeCommand('test -e two')).exitCode, 1)
})

test('background processes take input, and are listed and killed', async () => {
  const { processes } = new E2BSandbox({ id: 'processes' })
  const handle = await processes.spawn('cat')
  await handle.sendStdin('echoed')
  await eventually(() => handle.stdout === 'echoed')
  assert.deepEqual((await processes.list()).map((process) => process.pid), [handle.pid])
  assert.equal(await handle.kill(), true)
  assert.equal((await handle.wait()).success, false)
})

test('fifty clients that open a new session at once share one sandbox', async () => {
  const clients = Array.from({ length: 50 }, () => new E2BSandbox({ id: 'crowd' }))
  await Promise.all(clients.map((client) => client.executeCommand('echo >>arrivals')))
  assert.equal((await sandboxesOf('crowd')).length, 1)
  assert.equal((await clients[0].executeCommand('wc -l <arrivals')).stdout, '50\n')
})

test("Mastra's id is the session's id in Hutch's own API", async () => {
  const sandbox = new E2BSandbox({ id: 'shared' })
  await sandbox.ensureRunning()
  const authorization = { Authorization: `Bearer ${server.key}` }
  const response = await server.call('GET', '/v1/sandboxes/shared', undefined, authorization)
  assert.equal((await response.json()).uid, sandbox.e2b.sandboxId)
})

test('a session goes on by itself after a timeout and after a crash', async () => {
  const sandbox = new E2BSandbox({ id: 'survivor' })
  await sandbox.executeCommand('echo kept >note')
  await sandbox.e2b.setTimeout(0)
  await eventually(async () => (await sandboxesOf('survivor'))[0].state === 'paused')
  assert.equal((await sandbox.executeCommand('cat note')).stdout, 'kept\n')

  await server.end('SIGKILL')
  await server.start()
  assert.equal((await sandbox.executeCommand('cat note')).stdout, 'kept\n')
})
