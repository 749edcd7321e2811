// Times shell text in Mastra's LocalSandbox, for bench/mastra: mastra.js none|bwrap
// Its stdin is a socket that speaks bench/peer/protocol.hpp.
import { mkdtempSync, readSync, rmSync, writeSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

process.env.MASTRA_TELEMETRY_DISABLED = '1'
const { LocalSandbox } = await import('@mastra/core/workspace')

const workingDirectory = mkdtempSync(join(tmpdir(), 'hutch-mastra-'))
const sandbox = new LocalSandbox({ workingDirectory, isolation: process.argv[2] })
const request = Buffer.alloc(64 << 10)

try {
  for (let size = readSync(0, request); size > 0; size = readSync(0, request)) {
    const text = request.toString('utf8', 2, size - 1)
    const start = process.hrtime.bigint()
    const { exitCode } = await sandbox.executeCommand(text)
    const elapsed = process.hrtime.bigint() - start

    const reply = Buffer.alloc(16)
    reply.writeInt32LE(exitCode << 8, 4)
    reply.writeBigInt64LE(elapsed, 8)
    writeSync(0, reply)
  }
} finally {
  await sandbox._destroy()
  rmSync(workingDirectory, { recursive: true, force: true })
}
