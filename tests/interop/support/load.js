import { setTimeout as sleep } from 'node:timers/promises'

import { eventually } from './server.js'

/** A request that has had no reply for this long never gets one. */
const patience = 90_000

/** Numbers that follow from a seed, by the Park-Miller generator. */
export class Random {
  #state

  constructor(seed) {
    this.#state = (seed * 2_654_435_761) % 2_147_483_647 || 1
  }

  below(limit) {
    this.#state = (this.#state * 48_271) % 2_147_483_647
    return this.#state % limit
  }

  pick(items) {
    return items[this.below(items.length)]
  }

  shuffled(items) {
    const rest = [...items]
    return items.map(() => rest.splice(this.below(rest.length), 1)[0])
  }

  fork() {
    return new Random(this.below(1 << 20))
  }
}

/**
 * Clients that keep sessions busy through any of some servers, and record a history for `check`.
 * A step is called with `{ load, node, session, uid, random }`; `steps` lists each as often as it
 * is to be chosen.
 */
export class Load {
  history = []
  #clock = 0
  #ids = 0
  #stopped = false
  #clients
  #pending = new Set()
  /** By session. */
  #uids = new Map()
  /** By uid. */
  #tokens = new Map()
  /** The sandboxes that a client has tried to destroy. */
  condemned = []

  constructor({ nodes, witness, sessions, random, steps = usualSteps, pause = 150 }) {
    Object.assign(this, { nodes, witness, sessions, steps, pause })
    const twoEach = [...sessions, ...sessions]
    this.#clients = twoEach.map((session) => this.#keepBusy(session, random.fork()))
  }

  async #keepBusy(session, random) {
    while (!this.#stopped) {
      const uid = this.#uids.get(session)
      const step = uid ? random.pick(this.steps) : start
      const taken = step({ load: this, node: random.pick(this.nodes), session, uid, random })
      this.#pending.add(taken)
      // A stopped node must not hold up the load on the others.
      await Promise.race([taken.then(() => this.#pending.delete(taken)), sleep(500)])
      await sleep(this.pause)
    }
  }

  /**
   * Records an operation. `send` gets its entry, and resolves as `Server.ask` does. The outcome is
   * `ok`, an error's code, `down` if the server was ended meanwhile, or `no_reply`.
   */
  async record(kind, { node, session, uid }, send) {
    const entry = { id: `${++this.#ids}`, kind, through: node.name, session, uid }
    this.history.push(Object.assign(entry, { begin: ++this.#clock, at: new Date() }))
    const { wasEnded, endings } = node
    const timer = new AbortController()
    const late = sleep(patience, undefined, timer).then(() => Promise.reject(new Error('late')))
    try {
      const { body } = await Promise.race([send(entry), late])
      Object.assign(entry, { outcome: body.error?.code ?? 'ok', message: body.error?.message })
      return { entry, body }
    } catch (error) {
      entry.outcome = wasEnded || node.endings > endings ? 'down' : 'no_reply'
      entry.wasCutOff = !wasEnded && node.endings > endings
      entry.message = `${error.cause ?? error}`
      return { entry }
    } finally {
      timer.abort()
      Object.assign(entry, { end: ++this.#clock, took: Date.now() - entry.at })
      this.#learn(entry)
    }
  }

  #learn({ kind, outcome, session, uid }) {
    const isGone = outcome === 'destroyed' || (kind === 'destroy' && outcome === 'ok')
    if ((isGone || outcome === 'not_found') && this.#uids.get(session) === uid) {
      this.#uids.delete(session)
    }
  }

  /** Makes a sandbox the one that its session's steps use, if its token can be had. */
  async use(node, { session, uid }) {
    if (!this.#tokens.has(uid)) {
      const send = () => node.ask('GET', `${uid}/tokens`)
      const { entry, body } = await this.record('tokens', { node, session, uid }, send)
      if (entry.outcome !== 'ok') {
        return
      }
      this.#tokens.set(uid, body.token)
    }
    this.#uids.set(session, uid)
  }

  /** With the key, a uid that the server has forgotten would be taken for a new session's id. */
  askWithToken({ node, uid }, method, path, body) {
    return node.ask(method, `${uid}/${path}`, body, { 'X-API-Key': this.#tokens.get(uid) })
  }

  /** Waits until a command that was sent from now on has succeeded in every session. */
  async progress() {
    const since = this.history.length
    const ran = (session) => (entry) =>
      entry.session === session && entry.kind === 'run' && entry.outcome === 'ok'
    await eventually(() => this.sessions.every((name) => this.history.slice(since).some(ran(name))))
  }

  /** Waits for every reply. */
  async stop() {
    this.#stopped = true
    await Promise.all(this.#clients)
    await Promise.all(this.#pending)
  }

  /** Stops, and then looks at each session's files once more, through every node. */
  async finish() {
    await this.stop()
    const succeeds = async (step, turn) => (await step(turn)).outcome === 'ok'
    const looks = this.sessions.map(async (session) => {
      for (const node of this.nodes) {
        const turn = () => ({ load: this, node, session, uid: this.#uids.get(session) })
        await eventually(
          async () => (await succeeds(start, turn())) && turn().uid && succeeds(run, turn()),
        )
      }
    })
    await Promise.all(looks)
    await Promise.all(
      this.sessions.map((session) => start({ load: this, node: this.nodes[0], session })),
    )
    return { history: this.history, testimony: await this.witness.read() }
  }
}

export async function start({ load, node, session }) {
  const send = () => node.ask('POST', `${session}/start`)
  const { entry, body } = await load.record('start', { node, session }, send)
  if (entry.outcome === 'ok') {
    Object.assign(entry, { uid: body.uid, epoch: body.epoch, replaced: body.replaced })
    await load.use(node, entry)
  }
  return entry
}

/** Makes a file that is named by the operation's id. */
export async function write(turn) {
  const send = ({ id }) => turn.load.askWithToken(turn, 'PUT', `files?path=made/${id}`, id)
  return (await turn.load.record('write', turn, send)).entry
}

/** Makes such a file by a command, which also lists those that are there. */
export async function run(turn) {
  const { load } = turn
  const script = '[[ -d made ]] || mkdir -p made; cd made && echo $ID >$ID && echo *'
  const send = (entry) =>
    load.askWithToken(turn, 'POST', 'exec', load.witness.command(entry, script))
  const { entry, body } = await load.record('run', turn, send)
  if (entry.outcome === 'ok' && body.exit_code === 0) {
    entry.files = body.stdout.trim().split(' ')
  } else if (entry.outcome === 'ok') {
    Object.assign(entry, { outcome: body.ending, message: body.stderr })
  }
  return entry
}

export function snapshot(turn) {
  return turn.load.record('snapshot', turn, () => turn.node.ask('POST', `${turn.uid}/snapshot`))
}

export async function destroy(turn) {
  const { load, node, session, uid } = turn
  load.condemned.push({ session, uid })
  const { entry } = await load.record('destroy', turn, () => node.ask('DELETE', uid))
  if (entry.outcome === 'ok') {
    await load.witness.markDestroyed(entry)
  }
}

/** Tries to run a command in a sandbox that was destroyed. */
export function haunt(turn) {
  const { condemned } = turn.load
  return run({ ...turn, ...(condemned.length > 0 && turn.random.pick(condemned)) })
}

export const times = (count, step) => Array(count).fill(step)

export const keepingSteps = [...times(30, run), ...times(20, write), ...times(8, start)]
export const usualSteps = [
  ...keepingSteps,
  ...keepingSteps,
  ...times(8, haunt),
  ...times(3, snapshot),
  destroy,
]
