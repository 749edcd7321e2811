import assert from 'node:assert/strict'
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { promisify } from 'node:util'

// Machines are network namespaces. The test's own namespace routes between them, and so can drop
// what passes from one to another without a word to either.

const run = promisify(execFile)
const ip = (words) => run('ip', words.split(' '))

let machines = 0

class Machine {
  #holder

  constructor(holder, address) {
    this.#holder = holder
    this.address = address
  }

  /** Runs a command on this machine. Bubblewrap refuses the capabilities that the test has. */
  get launcher() {
    const enter = ['nsenter', `--net=/proc/${this.#holder.pid}/ns/net`]
    return [...enter, 'setpriv', '--inh-caps=-all', '--ambient-caps=-all']
  }

  remove() {
    this.#holder.stdin.end()
  }
}

export async function addMachine() {
  assert.ok(process.env.HUTCH_TEST_ISOLATED, 'run this with `tests/interop/run cluster`')
  const number = ++machines
  const [router, address] = [`10.77.${number}.1`, `10.77.${number}.2`]
  const holder = spawn('unshare', ['--net', 'sh', '-c', 'echo; exec cat'])
  await once(holder.stdout, 'data')
  await writeFile('/proc/sys/net/ipv4/ip_forward', '1')
  await ip(`link add name to${number} up type veth peer name uplink netns ${holder.pid}`)
  await ip(`address add ${router}/24 dev to${number}`)
  for (const words of [
    'link set lo up',
    'link set uplink up',
    `address add ${address}/24 dev uplink`,
    `route add default via ${router}`,
  ]) {
    await run('nsenter', [`--net=/proc/${holder.pid}/ns/net`, 'ip', ...words.split(' ')])
  }
  return new Machine(holder, address)
}

/** Drops every packet between a machine and some others. Resolves to a function that heals it. */
export async function cut(machine, others) {
  const rules = others.flatMap((other) => [
    `from ${machine.address} to ${other.address} blackhole`,
    `from ${other.address} to ${machine.address} blackhole`,
  ])
  const apply = (verb) => Promise.all(rules.map((rule) => ip(`rule ${verb} ${rule}`)))
  await apply('add')
  return () => apply('delete')
}
