import assert from 'node:assert/strict'
import { test } from 'node:test'

import { check } from '../support/checker.js'
import { growth } from '../support/usage.js'

/** A history of requests that follow one another, unless they say otherwise. Ids count from 1. */
function history(...entries) {
  const usual = { session: 's', uid: 'u', through: 'a', outcome: 'ok' }
  return entries.map((entry, at) => {
    return { ...usual, id: `${at + 1}`, begin: 10 * at, end: 10 * at + 5, ...entry }
  })
}

const start = (more) => ({ kind: 'start', replaced: false, ...more })
const write = (more) => ({ kind: 'write', ...more })
const look = (files, more) => ({ kind: 'look', files, ...more })
const destroy = (more) => ({ kind: 'destroy', ...more })
const sign = (event, run, more) => ({ event, run, id: '1', session: 's', uid: 'u', ...more })

const good = {
  'files that stay': [history(start(), write(), look(['2']))],
  'a write that failed and is missing': [history(write({ outcome: 'node_unavailable' }), look([]))],
  'a look that overlaps the write': [history(write({ end: 12 }), look([]))],
  'a loss that a start told of before': [history(write(), start({ replaced: true }), look([]))],
  'a loss that a refusal told of': [history(write(), write({ outcome: 'files_lost' }), look([]))],
  'a report that died with its server': [
    history(write(), write({ outcome: 'down', wasCutOff: true }), look([])),
  ],
  'a new uid after a destroy': [
    history(start(), write(), destroy(), start({ uid: 'v' }), look([], { uid: 'v' })),
  ],
  'a refusal after a destroy': [history(destroy(), write({ outcome: 'destroyed' }))],
  'a server that was down': [history(write({ outcome: 'down' }))],
  'one sandbox after another': [[], [sign('tick', 'A'), sign('tick', 'A'), sign('tick', 'B')]],
  'two sessions at once': [
    [],
    [sign('tick', 'A'), sign('tick', 'B', { session: 't' }), sign('tick', 'A')],
  ],
  'a command that ran and was not answered': [
    history({ kind: 'run', outcome: 'node_unavailable' }),
    [sign('ran', 'A'), sign('tick', 'A')],
  ],
}

const bad = {
  'a request without a reply': [/got no_reply/, history(write({ outcome: 'no_reply' }))],
  'a request that never ended': [/got no_reply/, history(write({ outcome: undefined }))],
  'an internal error': [/got internal/, history(write({ outcome: 'internal' }))],
  'a sandbox that nobody destroyed': [/got destroyed/, history(write({ outcome: 'destroyed' }))],
  'a sandbox that is forgotten': [/got not_found/, history(write({ outcome: 'not_found' }))],
  'a command that ran twice': [
    /ran 2 times/,
    history({ kind: 'run', outcome: 'node_unavailable' }),
    [sign('ran', 'A'), sign('ran', 'B')],
  ],
  'a command that succeeded and never ran': [/ran 0 times/, history({ kind: 'run' })],
  'a sandbox that runs after its successor': [
    /two sandboxes at once/,
    [],
    [sign('tick', 'A'), sign('ran', 'B'), sign('tick', 'A')],
  ],
  'a second uid without a destroy': [/two uids/, history(start(), start({ uid: 'v' }))],
  'a second uid before the destroy': [/two uids/, history(start(), start({ uid: 'v' }), destroy())],
  'a loss in silence': [/was lost/, history(write(), look([]), start())],
  'a loss after an earlier one was told of': [
    /was lost/,
    history(start({ replaced: true }), write(), look([]), start()),
  ],
  'a loss that is told of too late': [
    /was lost/,
    history(write(), look([]), start({ replaced: true })),
  ],
  'a loss that is told of another uid': [
    /was lost/,
    history(write(), write({ uid: 'v', outcome: 'files_lost' }), look([])),
  ],
  'a destroyed uid that runs': [/ran again/, [], [sign('destroyed'), sign('tick', 'A')]],
  'a destroyed uid that is served': [/served again/, history(destroy(), write())],
}

for (const [name, [requests, testimony = []]] of Object.entries(good)) {
  test(`the checker accepts ${name}`, () => {
    assert.deepEqual(check({ history: requests, testimony }), [])
  })
}

for (const [name, [complaint, requests, testimony = []]] of Object.entries(bad)) {
  test(`the checker catches ${name}`, () => {
    const found = check({ history: requests, testimony })
    assert.equal(found.length, 1, found.join('\n'))
    assert.match(found[0], complaint)
  })
}

test('an interrupted request is fair only where interruptions are', () => {
  const record = { history: history(write({ outcome: 'sandbox_lost' })), testimony: [] }
  assert.equal(check(record).length, 1)
  assert.deepEqual(check(record, { interruptions: true }), [])
})

test('a figure that creeps up counts as growth, and a warm-up or a spike does not', () => {
  const samples = (name, figures) => figures.map((figure) => ({ [name]: figure }))
  assert.deepEqual(growth(samples('threads', [1, 5, 9, 9, 9, 30, 9, 12])), [])
  assert.deepEqual(growth(samples('threads', [9, 9, 9, 9, 9, 9, 10, 10])), [
    'threads grew: 9 to 10',
  ])
  const rising = (step) => Array.from({ length: 8 }, (_, round) => 20_000 + round * step)
  assert.equal(growth(samples('memoryKiB', rising(100))).length, 0)
  assert.equal(growth(samples('memoryKiB', rising(3000))).length, 1)
})
