import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { test } from 'node:test'
import { promisify } from 'node:util'

import { startCluster } from '../support/cluster.js'
import { eventually, loadClients, output } from '../support/server.js'

test('a template that one node imports serves all, until it is removed', async (t) => {
  const cluster = await startCluster(t)
  const [a, b, c] = cluster.nodes
  const root = join(cluster.directory, 'root')
  const script = `mkdir -p $0/bin; cp "$(command -v busybox)" $0/bin; $0/bin/busybox --install $0/bin
    printf '#!/bin/sh\\nexec /bin/sh "$@"\\n' > $0/bin/bash; chmod +x $0/bin/bash`
  await promisify(execFile)('sh', ['-c', script, root])
  const publish = (node, edition) =>
    node.hutch('template', 'import', 'box', root, '--replace', '--env', `EDITION=${edition}`)

  let sessions = 0
  /** Resolves to the edition that a new session on `node` gets. */
  async function editionOn(node) {
    for (let attempt = 0; attempt < 100; ++attempt) {
      const session = `session-${++sessions}`
      await node.must('PUT', session, { template: 'box' })
      const [owner, edition] = (await node.sh(session, 'printf "$NODE $EDITION"')).split(' ')
      if (owner === node.name) {
        return edition
      }
    }
    assert.fail(`no session is placed on ${node.name}`)
  }

  await publish(a, 'one')
  assert.equal((await b.must('GET', '/v1/templates/box')).env.EDITION, 'one')
  const { Sandbox } = (await loadClients(c)).e2b
  assert.equal(await output(await Sandbox.create('box'), 'printf $EDITION'), 'one')
  assert.equal(await editionOn(b), 'one')
  await publish(b, 'two')
  for (const node of [a, c]) {
    assert.equal(await editionOn(node), 'two')
  }

  for (const { session } of (await a.must('GET', '/v1/sandboxes')).sandboxes) {
    await a.hutch('destroy', session)
  }
  await a.hutch('template', 'rm', 'box')
  for (const node of [b, c]) {
    await eventually(async () => (await node.hutch('template', 'ls', '--json')).trim() === '[]')
  }
  assert.equal((await c.ask('PUT', 'late', { template: 'box' })).body.error.code, 'not_found')
})

test('an image that one node holds, even from an exported file, serves all', async (t) => {
  const cluster = await startCluster(t)
  const [a, b] = cluster.nodes
  const [root, file] = ['root', 'file'].map((name) => join(cluster.directory, name))
  const script = 'mkdir -p $0/bin; cp "$(command -v busybox)" $0/bin; $0/bin/busybox --install $0/bin'
  await promisify(execFile)('sh', ['-c', script, root])
  // The nodes allow no registry, so none could pull this.
  const image = '127.0.0.1:1/app:latest'
  await a.hutch('template', 'import', 'first', root, '--env', 'EDITION=held')
  await a.hutch('template', 'export', 'first', file)
  await a.hutch('template', 'import', image, file)

  let sessions = 0
  await eventually(async () => {
    const session = `session-${++sessions}`
    await b.must('PUT', session, { image })
    return (await b.sh(session, 'printf "$NODE $EDITION"')) === `${b.name} held`
  })
})
