import assert from 'node:assert/strict'
import { test } from 'node:test'

import { eventually, output, startServer } from './support/server.js'

const { e2b } = await startServer()
const sandbox = await e2b.Sandbox.create()
const { commands, files, pty } = sandbox
const root = { user: 'root' }

test('a command runs as root, from its home', async () => {
  assert.equal(await output(sandbox, 'id -u; pwd; echo $HOME', root), '0\n/root\n/root\n')
  assert.equal(await output(sandbox, 'pwd', { ...root, cwd: '/tmp' }), '/tmp\n')
  assert.equal(await output(sandbox, 'whoami'), 'user\n')
})

test('a terminal runs as root', async () => {
  let screen = ''
  const onData = (bytes) => (screen += Buffer.from(bytes))
  const terminal = await pty.create({ ...root, cols: 80, rows: 24, onData })
  await pty.sendInput(terminal.pid, Buffer.from('echo is-$(id -u)-here\n'))
  await eventually(() => screen.includes('is-0-here'))
  await terminal.kill()
})

test("files are written as root, and its paths start at root's home", async () => {
  assert.equal((await files.write('note', 'secret', root)).path, '/root/note')
  assert.equal((await files.getInfo('~/note', root)).owner, 'root')
  await commands.run('chmod 600 note', root)
  await assert.rejects(files.read('/root/note'), /Permission denied/)
  await files.rename('note', 'kept', root)
  assert.equal(await files.read('/root/kept', root), 'secret')
  await assert.rejects(files.remove('', root), e2b.InvalidArgumentError)
  assert.ok((await files.list('', root)).some((entry) => entry.path === '/root/kept'))
})

test('an unknown user is refused, and nothing is done', async () => {
  const absent = { user: 'absent' }
  await assert.rejects(commands.run('touch /tmp/made', absent), e2b.InvalidArgumentError)
  await assert.rejects(files.write('/tmp/made', '', absent), e2b.InvalidArgumentError)
  await assert.rejects(files.makeDir('/tmp/made', absent), e2b.InvalidArgumentError)
  assert.equal(await files.exists('/tmp/made'), false)
})

test('a signed URL acts as the user that it was signed for, and no other', async () => {
  await commands.run('umask 077; echo secret >/tmp/private', root)
  const granted = await sandbox.downloadUrl('/tmp/private', root)
  assert.equal(await (await fetch(granted)).text(), 'secret\n')

  const plain = await sandbox.downloadUrl('/tmp/private')
  const headers = { Authorization: `Basic ${btoa('root:')}` }
  assert.equal((await fetch(plain, { headers })).status, 403)
  assert.equal((await fetch(`${plain}&username=root`)).status, 401)
})
