import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { get } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { text as readAll } from 'node:stream/consumers'
import { after } from 'node:test'

import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'

/** Holds all that `hutch mcp` writes. */
export const directory = await mkdtemp(join(tmpdir(), 'hutch-mcp-'))
after(() => rm(directory, { recursive: true }))

/** Each process gets a new state directory, unless `extra` names one. */
export function environment(extra) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('HUTCH_'))
  return { ...Object.fromEntries(inherited), HUTCH_STATE_DIR: join(directory, randomUUID()), ...extra }
}

/** The official client, which also checks each structured result against its schema. */
class Agent {
  client = new Client({ name: 'interop', version: '1' })
  errors = []

  async connect(t, transport) {
    this.transport = transport
    this.client.onerror = (error) => this.errors.push(error)
    t.after(() => this.client.close())
    await this.client.connect(transport)
    this.tools = (await this.client.listTools()).tools
    return this
  }

  call(name, args, options) {
    return this.client.callTool({ name, arguments: args }, undefined, options)
  }

  /** The structured result of a call that must succeed, with its text. */
  async use(name, args, options) {
    const result = await this.call(name, args, options)
    assert.equal(result.isError, false, JSON.stringify(result))
    return { ...result.structuredContent, text: result.content.at(-1).text }
  }

  run(command, args, options) {
    return this.use('execute_command', { command, ...args }, options)
  }

  async running() {
    return (await this.use('list_processes')).processes.filter(({ running }) => running).length
  }
}

export function overStdio(t, args = [], env = {}) {
  const command = process.env.HUTCH_PROGRAM
  const transport = new StdioClientTransport({
    command,
    args: ['mcp', ...args],
    env: environment(env),
  })
  return new Agent().connect(t, transport)
}

export function overHttp(t, server, session, options = {}) {
  const url = new URL(`/mcp/${encodeURIComponent(session)}`, server.url)
  const requestInit = { headers: { Authorization: `Bearer ${server.key}` } }
  return new Agent().connect(t, new StreamableHTTPClientTransport(url, { requestInit, ...options }))
}

/** `hutch mcp` without a client, for what no client would send. */
export function rawStdio(t, args = [], env = {}) {
  const child = spawn(process.env.HUTCH_PROGRAM, ['mcp', ...args], { env: environment(env) })
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  const raw = { child, exit: once(child, 'exit'), stderr: readAll(child.stderr) }
  raw.send = (line) =>
    child.stdin.write(`${typeof line === 'string' ? line : JSON.stringify(line)}\n`)
  raw.next = async () => JSON.parse((await lines.next()).value ?? 'null')
  raw.ask = (line) => {
    raw.send(line)
    return raw.next()
  }
  t.after(() => {
    child.kill()
    return raw.exit
  })
  return raw
}

export function request(id, method, params) {
  return { jsonrpc: '2.0', id, method, params }
}

export function command(id, text, args) {
  return request(id, 'tools/call', {
    name: 'execute_command',
    arguments: { command: text, ...args },
  })
}

/** Fetches a page as a browser would, for which every name under localhost is loopback. */
export async function browse(url) {
  const { hostname, host, port, pathname, search } = new URL(url)
  assert.match(hostname, /^127\.0\.0\.1$|\.localhost$/)
  const asking = get({
    host: '127.0.0.1',
    port,
    path: pathname + search,
    headers: { host },
    agent: false,
  })
  return readAll((await once(asking, 'response'))[0])
}
