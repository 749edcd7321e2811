import { readSync, writeSync } from 'node:fs'

/**
 * Speaks bench/peer/protocol.hpp on stdin, which is a socket. `measure` gets each request's text,
 * and resolves to an `exitCode` and the nanoseconds that have `elapsed`.
 */
export async function answerRequests(measure) {
  const request = Buffer.alloc(64 << 10)
  for (let size = readSync(0, request); size > 0; size = readSync(0, request)) {
    const { exitCode = 0, elapsed } = await measure(request.toString('utf8', 2, size - 1))
    const reply = Buffer.alloc(16)
    reply.writeInt32LE(exitCode << 8, 4)
    reply.writeBigInt64LE(elapsed, 8)
    writeSync(0, reply)
  }
}
