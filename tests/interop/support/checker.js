// Judges what a `Load` recorded: the history of its requests, whose `begin` and `end` are ticks of
// one counter, and the testimony of the `Witness`.

/** What a request may be told while nodes fail and other clients destroy its sandbox. */
const fairOutcomes = new Set(['ok', 'down', 'node_unavailable', 'files_lost'])
const outcomesOfDestruction = new Set(['destroyed', 'not_found', 'cancelled', 'killed'])
const outcomesOfLoss = new Set(['sandbox_lost', 'cancelled', 'killed', 'not_ready'])

const succeeded = (entry) => entry.outcome === 'ok'
const usesSandbox = (entry) => ['start', 'run', 'write'].includes(entry.kind)
const describe = ({ kind, id, session, through }) =>
  `${kind} ${id} of ${session} through ${through}`
const groups = (entries, key) => Map.groupBy(entries, (entry) => entry[key]).values()

function* everyRequestGetsAReply({ history }, { interruptions }) {
  const destroys = history.filter((entry) => entry.kind === 'destroy')
  for (const entry of history) {
    const { outcome } = entry
    const isCondemned = () =>
      destroys.some(
        (destroy) =>
          destroy.begin < entry.end &&
          (entry.uid ? destroy.uid === entry.uid : destroy.session === entry.session),
      )
    const isFair =
      fairOutcomes.has(outcome) ||
      (interruptions && outcomesOfLoss.has(outcome)) ||
      (outcomesOfDestruction.has(outcome) && isCondemned())
    if (!isFair) {
      yield `${describe(entry)} got ${outcome ?? 'no_reply'}: ${entry.message}`
    }
  }
}

function* aCommandRunsOnce({ history, testimony }) {
  const runs = Map.groupBy(testimony, (entry) => entry.event === 'ran' && entry.id)
  for (const entry of history) {
    const count = runs.get(entry.id)?.length ?? 0
    if (count > 1 || (count === 0 && entry.kind === 'run' && succeeded(entry))) {
      yield `${describe(entry)} ran ${count} times`
    }
  }
}

function* aSessionHasOneSandboxAtATime({ history, testimony }) {
  const signsOfLife = testimony.filter((entry) => entry.event !== 'destroyed')
  for (const entries of groups(signsOfLife, 'session')) {
    const runs = entries.map((entry) => entry.run).filter((run, at, all) => run !== all[at - 1])
    const back = runs.findIndex((run, at) => runs.indexOf(run) < at)
    if (back >= 0) {
      yield `${entries[0].session} ran in two sandboxes at once: ${runs[back]}, ${runs[back - 1]}`
    }
  }
  for (const entries of groups(history, 'session')) {
    const starts = entries.filter((entry) => entry.kind === 'start' && succeeded(entry))
    const firsts = [...groups(starts, 'uid')].map((all) => all.reduce(earlierEnd))
    const isCondemned = ({ uid }, by) =>
      entries.some((entry) => entry.kind === 'destroy' && entry.uid === uid && entry.begin < by)
    for (const [at, one] of firsts.entries()) {
      for (const other of firsts.slice(at + 1)) {
        if (!isCondemned(one, other.end) && !isCondemned(other, one.end)) {
          yield `${one.session} had two uids at once: ${one.uid}, ${other.uid}`
        }
      }
    }
  }
}

function earlierEnd(left, right) {
  return left.end < right.end ? left : right
}

/** Whether some request reported a loss after a write, and before a look that missed it ran. */
function wasToldOfLoss(entries, write, look) {
  const reports = ({ outcome, replaced }) => replaced || outcome === 'files_lost'
  // A server that is ended may have had the report, with no time to pass it on.
  const mayHaveTaken = ({ wasCutOff }) => wasCutOff
  return entries.some(
    (entry) =>
      (reports(entry) || mayHaveTaken(entry)) &&
      (entry.uid ?? look.uid) === look.uid &&
      entry.end > write.begin &&
      entry.begin < look.end,
  )
}

function* noFileIsLostInSilence({ history }) {
  for (const entries of groups(history, 'session')) {
    const isWrite = (entry) => ['write', 'run'].includes(entry.kind) && succeeded(entry)
    const unseen = new Set(entries.filter(isWrite))
    for (const look of entries.filter((entry) => entry.files)) {
      const present = new Set(look.files)
      for (const write of unseen) {
        if (write.uid === look.uid && write.end < look.begin && !present.has(write.id)) {
          unseen.delete(write)
          if (!wasToldOfLoss(entries, write, look)) {
            yield `the file of ${describe(write)} was lost by ${describe(look)}`
          }
        }
      }
    }
  }
}

function* aDestroyedUidNeverRunsAgain({ history, testimony }) {
  const destroyed = new Set()
  for (const { event, uid, run } of testimony) {
    if (event === 'destroyed') {
      destroyed.add(uid)
    } else if (destroyed.delete(uid)) {
      yield `a destroyed uid ran again: ${run}`
    }
  }
  for (const destroy of history.filter((entry) => entry.kind === 'destroy' && succeeded(entry))) {
    const isLater = (entry) => entry.uid === destroy.uid && entry.begin > destroy.end
    const served = history.find((entry) => isLater(entry) && usesSandbox(entry) && succeeded(entry))
    if (served) {
      yield `a destroyed uid was served again: ${describe(served)}`
    }
  }
}

const rules = [
  everyRequestGetsAReply,
  aCommandRunsOnce,
  aSessionHasOneSandboxAtATime,
  noFileIsLostInSilence,
  aDestroyedUidNeverRunsAgain,
]

/**
 * The promises that were broken, in words. With `interruptions`, a request may also be told that
 * its sandbox was stopped under it.
 */
export function check(record, { interruptions = false } = {}) {
  return rules.flatMap((rule) => [...rule(record, { interruptions })])
}

/** How often each kind of request had each outcome. */
export function tally(history) {
  const byOutcome = Map.groupBy(history, ({ kind, outcome }) => `${kind} ${outcome}`)
  const counts = [...byOutcome].map(([name, entries]) => `${name}: ${entries.length}`)
  return counts.sort().join(', ')
}
