import assert from 'node:assert/strict'
import { mkdir, mkdtemp, readdir, symlink, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { test } from 'node:test'

import { command, directory, overStdio, rawStdio } from './support/mcp.js'
import { eventually } from './support/server.js'

// Which session `hutch mcp` takes up, and what it keeps.

/** A user with no sessions yet, who opens windows of an MCP client. */
async function newUser(t) {
  const env = { HUTCH_STATE_DIR: await mkdtemp(join(directory, 'state-')) }
  const open = (...args) => overStdio(t, args, env)
  /** Opens a window for one command, and gives its output. */
  const visit = async (text, ...args) => {
    const agent = await open(...args)
    const { stdout } = await agent.run(text)
    await agent.client.close()
    return stdout
  }
  return { env, open, visit }
}

test('files and checkpoints are there after a restart of the client, or a kill', async (t) => {
  const { open, visit } = await newUser(t)
  const first = await open()
  assert.match(first.client.getInstructions(), /files and checkpoints are kept/)
  assert.doesNotMatch(first.client.getInstructions(), /temporary|Another window/)
  await first.run('echo one >note')
  await first.use('checkpoint', { name: 'early' })
  await first.run('echo two >note')
  await first.client.close()

  const second = await open()
  assert.equal((await second.run('cat note')).stdout, 'two\n')
  await second.use('restore', { name: 'early' })
  process.kill(second.transport.pid, 'SIGKILL')
  assert.equal(await visit('cat note'), 'one\n')
})

test('each project and profile has its own session', async (t) => {
  const { open, visit } = await newUser(t)
  const [one, two, alias] = ['a/app', 'b/app', 'alias'].map((name) => join(directory, name))
  for (const project of [one, two]) await mkdir(project, { recursive: true })
  await symlink(one, alias)
  await visit('echo one >~/note', '--project', one)
  assert.equal(await visit('cat ~/note', '--project', two), '')
  assert.equal(await visit('cat ~/note'), '')
  const files = await open('--provider', 'files')
  assert.equal((await files.use('list_files')).text, 'The directory is empty.')
  assert.equal(await visit('cat ~/note', '--project', `${alias}/`), 'one\n')
})

test('a second window has its own session, and the last one used is taken up', async (t) => {
  const { open, visit } = await newUser(t)
  const first = await open()
  await first.run('echo first >note')
  const second = await open()
  assert.match(second.client.getInstructions(), /Another window/)
  assert.equal((await second.run('cat note; echo second >note')).stdout, '')
  const unused = await open()
  for (const agent of [first, second, unused]) await agent.client.close()

  const again = await open()
  assert.equal((await again.run('cat note')).stdout, 'second\n')
  assert.equal(await visit('cat note'), 'first\n')
})

test('windows that open at the same moment all work', async (t) => {
  const { open } = await newUser(t)
  const agents = await Promise.all([[], [], [], ['--session', 's'], ['--session', 's']].map((args) => open(...args)))
  for (const agent of agents) assert.equal((await agent.run('echo x >>note; cat note')).stdout, 'x\n')
})

test('a second window with --session is kept too, and the name leads to the first', async (t) => {
  const { open, visit } = await newUser(t)
  const first = await open('--session', 's')
  await first.run('echo first >note')
  assert.equal(await visit('cat note; echo second >note', '--session', 's'), '')
  assert.equal(await visit('cat note', '--session', 's'), 'second\n')
  assert.equal(await visit('cat note', '--session', 's@2'), '')
  await first.client.close()
  assert.equal(await visit('cat note', '--session', 's'), 'first\n')
})

test('a client that restarts without waiting for the old process gets its files', async (t) => {
  const { env, visit } = await newUser(t)
  const old = rawStdio(t, [], env)
  old.send(command(1, 'echo kept >note; sleep 600'))
  await eventually(async () => (await old.ask(command(2, 'cat note'))).result.structuredContent.stdout)
  old.child.stdin.end()
  assert.equal(await visit('cat note'), 'kept\n')
})

test('--temporary keeps nothing, and tells the model so', async (t) => {
  const { env, open, visit } = await newUser(t)
  const instructions = (await open('--temporary')).client.getInstructions()
  assert.match(instructions, /temporary.*files are deleted/)
  assert.doesNotMatch(instructions, /checkpoints are kept/)
  await visit('echo x >note', '--temporary')
  assert.equal(await visit('cat note', '--temporary'), '')
  assert.deepEqual(await readdir(env.HUTCH_STATE_DIR), [])

  const both = rawStdio(t, ['--temporary', '--session', 's'], env)
  assert.deepEqual(await both.exit, [125, null])
  assert.match(await both.stderr, /--temporary keeps nothing/)
})

test('the model is told when its profile will delete the kept files', async (t) => {
  const { open } = await newUser(t)
  const config = join(await mkdtemp(join(directory, 'config-')), 'hutch.toml')
  await writeFile(config, '[profiles.local]\nlifetime = "2h"\nidle = "5m"\non_idle = "destroy"\n')
  const instructions = (await open('--config', config)).client.getInstructions()
  assert.match(instructions, /deleted once the sandbox is 2h old.*idle for 5m/)
})
