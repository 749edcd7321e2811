import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { after, test } from 'node:test'

import { browse, environment, overHttp } from './support/mcp.js'
import { eventually } from './support/server.js'

// One MCP client behind a load balancer, in front of three real nodes.

const { HUTCH_PROGRAM } = process.env
const script = join(import.meta.dirname, '../../scripts/cluster')
const cluster = spawn(script, ['--takeover-time', '60s'], { env: environment({ HUTCH_PROGRAM }), stdio: ['ignore', 'pipe', 'inherit'] })
const exit = once(cluster, 'exit')
after(() => {
  cluster.kill()
  return exit
})
let greeting = ''
cluster.stdout.on('data', (text) => (greeting += text))
await eventually(() => cluster.exitCode !== null || greeting.includes('Ctrl-C'))
const nodes = greeting.match(/(?<=^ {2})http:\/\/127\.0\.0\.1:\d+/gm)
assert.equal(nodes?.length, 3, greeting)
const key = (await readFile(join(greeting.match(/logs are in (.*)/)[1], 'certs/api-key'), 'utf8')).trim()

/** A client whose each request goes to the node that `choose` names. */
function balanced(t, choose) {
  const route = (url, init) => fetch(choose() + new URL(url).pathname, init)
  return overHttp(t, { url: nodes[0], key }, t.name, { fetch: route })
}

test('each request may land on another node', async (t) => {
  let sent = 0
  const agent = await balanced(t, () => nodes[sent++ % nodes.length])
  await agent.use('write_file', { path: 'index.html', content: 'one page' })
  const { name } = await agent.use('checkpoint')
  await agent.run('rm index.html')
  await agent.use('restore', { name })
  const { pid } = await agent.run('python3 -m http.server 8000', { background: true })
  await eventually(async () => !(await agent.use('get_port_url', { port: 8000 })).note)
  for (let asked = 0; asked < nodes.length; asked++) {
    const { url } = await agent.use('get_port_url', { port: 8000 })
    assert.equal(await browse(url), 'one page')
  }
  assert.equal((await agent.use('kill_process', { pid })).killed, true)
  assert.deepEqual(agent.errors, [])
})

test('a cancellation kills the command from any node', async (t) => {
  let node = nodes[0]
  const agent = await balanced(t, () => node)
  for (const [index, caller] of nodes.entries()) {
    const turn = new AbortController()
    let reported = false
    node = caller
    const options = { signal: turn.signal, onprogress: ({ message }) => (reported ||= message === 'begun') }
    const slow = agent.run('echo begun; sleep 600', { timeout: 600 }, options)
    await eventually(() => reported)
    node = nodes[(index + 1) % nodes.length]
    turn.abort()
    await assert.rejects(slow)
    await eventually(async () => (await agent.running()) === 0)
  }
})
