import assert from 'node:assert/strict'
import { execFile, spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { after } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'

/** A real `hutch serve` on loopback, with a state directory of its own. */
class Server {
  key = `e2b_${randomBytes(20).toString('hex')}`
  log = ''
  port = 0
  #child
  #exit

  constructor(directory) {
    this.directory = directory
  }

  async start() {
    const options = {
      '--listen': `127.0.0.1:${this.port}`,
      '--state-dir': join(this.directory, 'state'),
      '--config': join(this.directory, 'hutch.toml'),
      '--log-level': 'debug',
    }
    const args = ['serve', '--json', ...Object.entries(options).flat()]
    this.#child = spawn(process.env.HUTCH_PROGRAM, args, { env: this.#env })
    this.#exit = once(this.#child, 'exit')
    this.#child.stderr.on('data', (text) => (this.log += text))
    const [line] = await Promise.race([
      once(createInterface(this.#child.stdout), 'line'),
      this.#exit.then(() => ['{}']),
    ])
    this.url = JSON.parse(line).url
    assert.match(this.url ?? '', /^http:\/\/127\.0\.0\.1:\d+$/, `${line}\n${this.log}`)
    this.port = Number(new URL(this.url).port)
  }

  get #env() {
    return {
      ...withoutSettings(process.env),
      HUTCH_API_KEY: this.key,
      HUTCH_TEMPLATE_DIR: join(this.directory, 'templates'),
    }
  }

  /** Runs another `hutch` command, with this server's templates, and resolves to its output. */
  async hutch(...args) {
    const running = promisify(execFile)(process.env.HUTCH_PROGRAM, args, { env: this.#env })
    running.child.stdin.end()
    return (await running).stdout
  }

  /** Resolves to the exit code. */
  async end(signal) {
    this.#child.kill(signal)
    return (await this.#exit)[0]
  }

  /** A request with the server's key. */
  call(method, path, body, headers = {}) {
    return fetch(this.url + path, { method, body, headers: { 'X-API-Key': this.key, ...headers } })
  }
}

function withoutSettings(env) {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !/^(E2B|HUTCH)_/.test(name)))
}

/** Starts the file's server, points the clients at it, and only then loads them. */
export async function startServer({ config = '', mastra = false } = {}) {
  const server = new Server(await mkdtemp(join(tmpdir(), 'hutch-interop-')))
  await writeFile(join(server.directory, 'hutch.toml'), config)
  await server.start()
  after(async () => {
    const code = await server.end('SIGTERM')
    await rm(server.directory, { recursive: true })
    assert.equal(code, 0, server.log.slice(-8000))
    assert.ok(!server.log.includes(server.key), 'the log holds the key')
  })

  for (const name of Object.keys(process.env).filter((name) => name.startsWith('E2B_'))) {
    delete process.env[name]
  }
  Object.assign(process.env, {
    E2B_API_URL: server.url,
    E2B_SANDBOX_URL: server.url,
    E2B_API_KEY: server.key,
    E2B_DOMAIN: 'localhost',
    MASTRA_TELEMETRY_DISABLED: '1',
  })
  return { server, e2b: await import('e2b'), ...(mastra && (await import('@mastra/e2b'))) }
}

/** Polls until `condition` holds. The limit only keeps a broken test from hanging. */
export async function eventually(condition) {
  const deadline = Date.now() + 60_000
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `never held: ${condition}`)
    await sleep(10)
  }
}

export async function output(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout
}
