import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, readdir, readFile } from 'node:fs/promises'
import { createServer, request } from 'node:http'
import { join } from 'node:path'
import { pipeline } from 'node:stream'
import { after, describe, test } from 'node:test'

import { startServer } from './support/server.js'

// MCP's own conformance suite. The scenarios that are left out need resources, prompts, logging,
// completion, tasks or requests to the client, none of which Hutch offers, or made-up tools.

const { server } = await startServer()

const scenarios = {
  '2025-11-25': ['server-initialize', 'server-session-lifecycle', 'ping', 'tools-list', 'server-sse-multiple-streams', 'dns-rebinding-protection'],
  '2026-07-28': ['server-stateless', 'tools-list', 'caching', 'http-header-validation', 'server-sse-multiple-streams', 'dns-rebinding-protection'],
}

/** Checks within those scenarios that cannot pass for the same reasons. */
const inapplicable = new Set([
  'sep-2575-server-rejects-undeclared-capability',
  'sep-2575-missing-capability-http-400',
  'sep-2575-http-server-no-independent-requests-on-stream',
  'sep-2575-server-no-log-without-loglevel',
  'sep-2549-prompts-list-caching-hints',
  'sep-2549-resources-list-caching-hints',
  'sep-2549-resources-templates-list-caching-hints',
])

// The suite cannot send a key, so this adds it and passes all else on, the Host header too.
const keyBearer = createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, 'X-API-Key': server.key }
  const options = { host: server.host, port: server.port, method: incoming.method, path: incoming.url, headers }
  const onward = request(options, (reply) =>
    pipeline(reply, outgoing.writeHead(reply.statusCode, reply.headers), () => {}),
  )
  pipeline(incoming, onward, () => {})
}).listen(0, '127.0.0.1')
await once(keyBearer, 'listening')
after(() => keyBearer.close())

async function checksOf(revision, scenario) {
  const results = await mkdtemp(join(server.directory, 'results-'))
  const url = `http://127.0.0.1:${keyBearer.address().port}/mcp/conformance`
  const program = join(import.meta.dirname, 'node_modules/.bin/conformance')
  const args = ['server', '--url', url, '--spec-version', revision, '--scenario', scenario, '-o', results]
  await once(execFile(process.execPath, [program, ...args], { env: {} }), 'close')
  const [run] = await readdir(results)
  return JSON.parse(await readFile(join(results, run, 'checks.json')))
}

describe('the conformance suite', { concurrency: 2 }, () => {
  for (const [revision, names] of Object.entries(scenarios)) {
    for (const scenario of names) {
      test(`${revision}: ${scenario}`, async () => {
        const checks = await checksOf(revision, scenario)
        const failed = checks.filter(({ id, status }) => /FAILURE|WARNING/.test(status) && !inapplicable.has(id))
        assert.deepEqual(failed.map(({ id, errorMessage }) => `${id}: ${errorMessage}`), [])
        assert.ok(checks.some(({ status }) => status === 'SUCCESS'), JSON.stringify(checks))
      })
    }
  }
})
