import assert from 'node:assert/strict'
import { test } from 'node:test'

import { startCluster } from '../support/cluster.js'
import { overHttp } from '../support/mcp.js'
import { eventually, loadClients, output } from '../support/server.js'

test("every front end waits for a dead node's files, and then hears of their loss", async (t) => {
  const cluster = await startCluster(t, { takeoverTime: 4000 })
  const [a, b, c] = cluster.nodes
  const boxes = {}
  for (const use of ['native', 'mcp', 'e2b', 'killed', 'removed']) {
    boxes[use] = await cluster.openOn(a)
  }
  const { Sandbox } = (await loadClients(b)).e2b
  const sandbox = await Sandbox.connect(boxes.e2b.uid)
  const agent = await overHttp(t, c, boxes.mcp.session)
  const touch = { command: 'touch ran' }
  const exec = () => b.ask('POST', `${boxes.native.session}/exec`, { shell: touch.command })

  await cluster.faults.kill(a)
  const waits = /waits for the node/
  await eventually(async () => waits.test((await exec()).body.error.message))
  await eventually(async () => waits.test((await c.ask('GET', boxes.mcp.uid)).body.error.message))
  assert.equal((await exec()).status, 503)
  await assert.rejects(sandbox.commands.run(touch.command), waits)
  assert.match((await agent.call('execute_command', touch)).content[0].text, waits)
  await eventually(() => Sandbox.kill(boxes.killed.uid).catch(() => false))
  await eventually(() => c.hutch('destroy', boxes.removed.session).catch(() => false))

  const forgotten = await c.must('POST', '/v1/cluster/forget', { node: a.address })
  assert.ok(forgotten.sessions >= 3)
  assert.equal((await exec()).body.error.code, 'files_lost')
  await assert.rejects(sandbox.commands.run(touch.command), /files_lost/)
  assert.match((await agent.call('execute_command', touch)).content[0].text, /files_lost/)

  assert.equal(await c.sh(boxes.native.session, 'ls'), '')
  assert.equal(await output(await sandbox.connect(), 'ls'), '')
  assert.equal((await agent.run('ls')).stdout, '')
})
