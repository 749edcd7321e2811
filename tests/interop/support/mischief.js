import { randomBytes } from 'node:crypto'
import { request } from 'node:http'

import { childrenOf } from './usage.js'

// Steps for a `Load` that end commands and connections early.

const bulk = randomBytes(2 << 20)

/** Records a command's result, which must not be a plain exit. */
function expectCutShort(kind, turn, send) {
  return turn.load.record(kind, turn, async () => {
    const { body } = await send()
    return { body: body.ending === 'exited' ? { error: { code: 'ran_to_its_end' } } : body }
  })
}

export function timeOut(turn) {
  const command = { shell: 'sleep 100 & setsid sleep 100', timeout_ms: 1 + turn.random.below(100) }
  return expectCutShort('timeOut', turn, () => turn.node.ask('POST', `${turn.uid}/exec`, command))
}

export function killCommand(turn) {
  const { node, uid, random } = turn
  const command = { shell: 'sleep 100 & sleep 100', ...(random.below(2) && { terminal: {} }) }
  return expectCutShort('killCommand', turn, async () => {
    const begun = await node.ask('POST', `${uid}/processes`, command)
    const process = `${uid}/processes/${begun.body.pid}`
    const killed = begun.body.error ? begun : await node.ask('DELETE', process)
    const ended = killed.body.error ? killed : await node.ask('GET', `${process}/result`)
    // A restart of the server forgets its processes.
    return ended.body.error?.code === 'not_found' && begun.body.pid ? begun : ended
  })
}

/** Reads the beginning of a stream, and hangs up. */
function hangUpOn(kind, turn, method, path, body) {
  return turn.load.record(kind, turn, async () => {
    const response = await turn.node.call(method, `/v1/sandboxes/${turn.uid}/${path}`, body)
    if (!response.ok) {
      return { body: await response.json() }
    }
    const reader = response.body.getReader()
    await reader.read()
    await reader.cancel()
    return { body: {} }
  })
}

export function leaveOutput(turn) {
  const command = '{"shell":"yes | head -c 20M"}'
  return hangUpOn('leaveOutput', turn, 'POST', 'exec?stream=true', command)
}

export function leaveWatch(turn) {
  return hangUpOn('leaveWatch', turn, 'GET', 'files/events?path=.&recursive=true')
}

export async function leaveDownload(turn) {
  const send = () => turn.node.ask('PUT', `${turn.uid}/files?path=bulk`, bulk)
  if ((await turn.load.record('upload', turn, send)).entry.outcome === 'ok') {
    await hangUpOn('leaveDownload', turn, 'GET', 'files?path=bulk')
  }
}

export function leaveUpload({ node, uid }) {
  const headers = { 'X-API-Key': node.key, 'Content-Length': 2 * bulk.length }
  const url = `${node.url}/v1/sandboxes/${uid}/files?path=half`
  return new Promise((resolve) => {
    const upload = request(url, { method: 'PUT', headers, agent: false })
    upload.on('error', resolve).on('close', resolve)
    upload.write(bulk, () => upload.destroy())
  })
}

export function rest(turn) {
  const verb = turn.random.pick(['stop', 'pause'])
  const send = async () => {
    const rested = await turn.node.ask('POST', `${turn.uid}/${verb}`)
    return rested.body.error ? rested : turn.node.ask('GET', `${turn.uid}/files/info?path=.`)
  }
  return turn.load.record(verb, turn, send)
}

/** Kills one of the server's sandboxes from outside. */
export async function killSandbox({ node, random }) {
  const children = node.wasEnded ? [] : await childrenOf(node)
  try {
    if (children.length > 0) {
      process.kill(random.pick(children), 'SIGKILL')
    }
  } catch (error) {
    if (error.code !== 'ESRCH') {
      throw error
    }
  }
}
