import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { copyFile, mkdir, symlink, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { test } from 'node:test'

import { eventually, output, startServer } from './support/server.js'

// Where E2B's API meets the rest of Hutch.

const { server, e2b } = await startServer()
const { Sandbox } = e2b

async function importBusyBox(name) {
  const bin = join(server.directory, `root-${name}`, 'bin')
  await mkdir(bin, { recursive: true })
  const busybox = execFileSync('sh', ['-c', 'command -v busybox'], { encoding: 'utf8' }).trim()
  await copyFile(busybox, join(bin, 'busybox'))
  await symlink('busybox', join(bin, 'sh'))
  await writeFile(join(bin, 'bash'), '#!/bin/sh\nexec /bin/sh "$@"\n', { mode: 0o755 })
  await server.hutch('template', 'import', name, join(bin, '..'))
}

test("one of Hutch's templates is a template, with its own user and home", async () => {
  await importBusyBox('tiny')
  const sandbox = await Sandbox.create('tiny')
  assert.equal((await sandbox.files.write('~/note', 'kept')).path, '/root/note')
  assert.equal(await output(sandbox, 'busybox id -u', { user: 'root' }), '0\n')
  // The template has no account `user`, which some SDKs name by default.
  assert.equal(await output(sandbox, 'busybox id -u', { user: 'user' }), '0\n')
  assert.equal(await sandbox.files.read('~/note', { user: 'user' }), 'kept')

  const copy = await Sandbox.create((await sandbox.createSnapshot()).snapshotId)
  assert.equal(await output(copy, 'test ! -e /usr/bin/env && busybox cat ~/note'), 'kept')

  await copy.commands.run('echo user:x:1000:1000::/tmp:/bin/sh >>/etc/passwd')
  const asUser = { user: 'user', cwd: '~' }
  assert.equal(await output(copy, 'busybox id -u; pwd', asUser), '1000\n/tmp\n')
})

test("a home is found after its template's name has been removed", async () => {
  await importBusyBox('gone')
  const first = await Sandbox.create('gone')
  const { snapshotId } = await first.createSnapshot()
  await first.kill()
  await eventually(() => server.hutch('template', 'rm', 'gone').then(() => true, () => false))
  const sandbox = await Sandbox.create(snapshotId)
  assert.equal((await sandbox.files.write('~/note', 'kept')).path, '/root/note')
})

test("a session from Hutch's own API can be joined, and gets no timeout from that", async () => {
  const authorization = { Authorization: `Bearer ${server.key}` }
  const opened = await server.call('PUT', '/v1/sandboxes/native', '{}', authorization)
  const { uid } = await opened.json()
  await assert.rejects(Sandbox.connect('native'), e2b.SandboxNotFoundError)

  const sandbox = await Sandbox.connect(uid)
  assert.equal(await output(sandbox, 'echo joined'), 'joined\n')
  assert.equal((await sandbox.getInfo()).endAt.getUTCFullYear(), 9999)
  const taken = { metadata: { 'mastra-sandbox-id': 'native' } }
  await assert.rejects(Sandbox.create(taken), /409.*different request/)
})

test('a profile of the e2b provider runs a command on the server and cleans up', async () => {
  const config = join(server.directory, 'remote.toml')
  await writeFile(join(server.directory, 'remote.key'), `${server.key}\n`)
  await writeFile(
    config,
    `sandbox = "remote"
    [profiles.remote]
    provider = "e2b"
    url = "${server.url}"
    key_file = "remote.key"
    env = { WHERE = "remote" }`,
  )
  const count = async () => (await Sandbox.list().nextItems()).length
  const before = await count()
  const printed = await server.hutch('run', '--config', config, '--', 'printenv', 'WHERE')
  assert.equal(printed, 'remote\n')
  assert.equal(await count(), before)
})
