import assert from 'node:assert/strict'
import { symlink } from 'node:fs/promises'
import { test } from 'node:test'

import { makeBusybox } from '../support/bases.js'
import { startCluster } from '../support/cluster.js'
import { loadClients, output } from '../support/server.js'

test('any node builds on what the others have, and guards their templates', async (t) => {
  const cluster = await startCluster(t)
  const [a, b, c] = cluster.nodes
  await a.hutch('template', 'import', 'tiny', await makeBusybox(cluster.directory))
  const { Sandbox, Template } = (await loadClients(b)).e2b
  const edition = (text) => Template().fromImage('tiny').runCmd(`printf ${text} >edition`)
  const editionOf = async (name) => output(await Sandbox.create(name), 'cat edition')
  await assert.rejects(Template.build(edition('one'), 'tiny'), /not built through/)
  await Template.build(edition('one'), 'app')

  await loadClients(c)
  await Template.assignTags('app', 'first')
  await Template.build(edition('two'), 'app')
  await loadClients(b)
  assert.deepEqual([await editionOf('app'), await editionOf('app:first')], ['two', 'one'])
  await Template.build(edition('one'), 'app')
  await loadClients(a)
  assert.equal(await editionOf('app'), 'one')
})

test('a volume serves the nodes that share its directory, and fails on the others', async (t) => {
  const cluster = await startCluster(t)
  const [a, b, c] = cluster.nodes
  const volume = await (await loadClients(a)).e2b.Volume.create('data')
  await volume.writeFile('/file', 'shared')
  await symlink(a.env.HUTCH_VOLUME_DIR, b.env.HUTCH_VOLUME_DIR)

  async function mountOn(node) {
    const { session } = await cluster.openOn(node)
    await a.must('POST', `${session}/mounts`, { host: 'volume:data', guest: '/data' })
    await a.must('POST', `${session}/stop`)
    return { session, ...(await a.must('POST', `${session}/start`)).mounts.at(-1) }
  }
  assert.equal(await c.sh((await mountOn(b)).session, 'cat /data/file'), 'shared')
  await assert.rejects(a.hutch('volume', 'rm', 'data'), /in use/)
  assert.match((await mountOn(c)).error, /no volume named 'data' on this machine/)
})
