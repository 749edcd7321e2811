// Times E2B's SDK against `hutch serve`, for bench/e2b_builds: the requests `build` and `create`.
import { mkdtemp, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

import { makeBusybox } from '../support/bases.js'
import { loadClients, removeEveryOwners, Server } from '../support/server.js'
import { answerRequests } from './answer.js'

const directory = await mkdtemp(join(tmpdir(), 'hutch-builds-'))
await writeFile(join(directory, 'hutch.toml'), '')
await writeFile(join(directory, 'app.sh'), 'echo app\n')
const server = new Server(directory, { flags: ['--log-level', 'error'] })
await server.start()

try {
  await server.hutch('template', 'import', 'tiny', await makeBusybox(directory))
  const { Sandbox, Template } = (await loadClients(server)).e2b
  const build = () => {
    let template = Template({ fileContextPath: directory })
      .fromImage('tiny')
      .setEnvs({ MODE: 'test' })
      .setWorkdir('/app')
      .copy('app.sh', '.')
    for (let step = 4; step <= 10; ++step) {
      template = template.runCmd(`echo ${step} >file-${step}`)
    }
    return Template.build(template, 'app')
  }
  await build()

  await answerRequests(async (request) => {
    const sandboxes = []
    const start = process.hrtime.bigint()
    if (request === 'build') {
      await build()
    }
    while (request === 'create' && sandboxes.length < 5) {
      sandboxes.push(await Sandbox.create('app'))
    }
    const elapsed = process.hrtime.bigint() - start
    await Promise.all(sandboxes.map((sandbox) => sandbox.kill()))
    return { elapsed }
  })
} finally {
  await server.end('SIGTERM')
  await removeEveryOwners(directory)
}
