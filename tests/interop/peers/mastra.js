// Times shell text in Mastra's LocalSandbox, for bench/mastra: mastra.js none|bwrap
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

import { answerRequests } from './answer.js'

process.env.MASTRA_TELEMETRY_DISABLED = '1'
const { LocalSandbox } = await import('@mastra/core/workspace')

const workingDirectory = mkdtempSync(join(tmpdir(), 'hutch-mastra-'))
const sandbox = new LocalSandbox({ workingDirectory, isolation: process.argv[2] })

try {
  await answerRequests(async (text) => {
    const start = process.hrtime.bigint()
    const { exitCode } = await sandbox.executeCommand(text)
    return { exitCode, elapsed: process.hrtime.bigint() - start }
  })
} finally {
  await sandbox._destroy()
  rmSync(workingDirectory, { recursive: true, force: true })
}
