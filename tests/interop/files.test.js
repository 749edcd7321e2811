import assert from 'node:assert/strict'
import { createHash, randomBytes } from 'node:crypto'
import { test } from 'node:test'

import { eventually, output, startServer } from './support/server.js'

const { e2b } = await startServer()
const sandbox = await e2b.Sandbox.create()
const { files } = sandbox

const readBytes = async (path) => Buffer.from(await files.read(path, { format: 'bytes' }))

test('a file comes back exactly, however it was sent', async () => {
  const bytes = Buffer.concat([randomBytes(600_000), Buffer.alloc(900_000)])
  const ways = {
    form: (path) => files.write(path, new Blob([bytes])),
    raw: (path) => files.write(path, new Blob([bytes]), { useOctetStream: true }),
    gzip: (path) => files.write(path, new Blob([bytes]), { gzip: true }),
    stream: (path) => files.write(path, new Blob([bytes]).stream()),
  }
  for (const [name, write] of Object.entries(ways)) {
    const written = await write(`ways/${name}`)
    assert.deepEqual([written.name, written.path], [name, `/home/user/ways/${name}`])
    assert.ok((await readBytes(`~/ways/${name}`)).equals(bytes), name)
  }
  await files.write('empty', '')
  assert.equal(await files.read('empty'), '')
})

test('several files keep their whole, odd paths', async () => {
  const paths = ['/tmp/a b/名前', 'deep/er/"quoted"', '100% $(id); &=?#', 'line\nbreak']
  const written = await files.write(paths.map((path) => ({ path, data: path })))
  assert.equal(written.length, paths.length)
  for (const path of paths) {
    assert.equal(await files.read(path), path)
  }
})

test('a large file streams both ways', async () => {
  const block = randomBytes(1 << 20)
  const sent = createHash('md5')
  async function* blocks() {
    for (let count = 0; count < 80; ++count) {
      sent.update(block)
      yield block
    }
  }
  await files.write('large', blocks())
  const received = createHash('md5')
  for await (const piece of await files.read('large', { format: 'stream' })) {
    received.update(piece)
  }
  assert.equal(received.digest('hex'), sent.digest('hex'))
})

test('entries are described, listed, moved and removed', async () => {
  assert.equal(await files.makeDir('top/sub'), true)
  assert.equal(await files.makeDir('top/sub'), false)
  await output(sandbox, 'printf 12345 >top/sub/file; chmod 750 top/sub/file; ln -s sub top/link')
  const { modifiedTime, ...info } = await files.getInfo('top/sub/file')
  assert.ok(Math.abs(modifiedTime - Date.now()) < 3_600_000)
  assert.partialDeepStrictEqual(info, {
    name: 'file',
    type: 'file',
    path: '/home/user/top/sub/file',
    size: 5,
    mode: 0o750,
    permissions: '-rwxr-x---',
    owner: 'user',
  })
  const listing = async (depth) =>
    (await files.list('top', { depth })).map((entry) => `${entry.name}:${entry.type}`)
  assert.deepEqual(await listing(1), ['link:symlink', 'sub:dir'])
  assert.deepEqual(await listing(2), ['link:symlink', 'sub:dir', 'file:file'])

  assert.equal((await files.rename('top/sub', 'new/place')).path, '/home/user/new/place')
  await files.remove('new')
  await files.remove('new')
  assert.equal(await files.exists('new/place/file'), false)
})

test('a wrong path gets the error that the SDK has for it', async () => {
  await files.write('folder/file', 'x')
  await assert.rejects(files.read('missing'), e2b.FileNotFoundError)
  await assert.rejects(files.list('missing'), e2b.FileNotFoundError)
  await assert.rejects(files.watchDir('missing'), e2b.FileNotFoundError)
  await assert.rejects(files.read('folder'), e2b.InvalidArgumentError)
  await assert.rejects(files.write('folder', new Blob([randomBytes(8 << 20)])), /folder/)
  await assert.rejects(files.makeDir('folder/file'), e2b.InvalidArgumentError)
  await assert.rejects(files.watchDir('folder/file'), e2b.InvalidArgumentError)
  await assert.rejects(files.remove(''), e2b.InvalidArgumentError)
  await assert.rejects(files.write('noted', 'x', { metadata: { a: 'b' } }), /metadata on files/)
  assert.equal(await files.read('folder/file'), 'x')
})

test('a watch reports changes, with their entries if asked', async () => {
  await files.makeDir('watched/inner')
  const events = []
  const options = { recursive: true, includeEntry: true }
  const watch = await files.watchDir('watched', (event) => events.push(event), options)
  const seen = (type) => events.find((event) => event.type === type && event.name === 'inner/new')
  await files.write('watched/inner/new', 'abc')
  await eventually(() => seen('write'))
  assert.equal(seen('write').entry.size, 3)
  await files.remove('watched/inner/new')
  await eventually(() => seen('remove'))
  await watch.stop()
})

test('a signed URL opens one file, one way, for a time', async () => {
  await e2b.Sandbox.create()
  const body = new FormData()
  body.append('file', new Blob(['<script>signed</script>']), 'ignored')
  const upload = await sandbox.uploadUrl('page.html', { useSignatureExpiration: 600 })
  assert.equal((await fetch(upload, { method: 'POST', body })).status, 200)

  const download = await sandbox.downloadUrl('page.html')
  const response = await fetch(download)
  assert.equal(await response.text(), '<script>signed</script>')
  assert.equal(response.headers.get('Content-Type'), 'application/octet-stream')

  const expired = await sandbox.downloadUrl('page.html', { useSignatureExpiration: -10 })
  const prolonged = expired.replace(/expiration=\d+/, 'expiration=99999999999')
  for (const url of [upload, download.replace('page', 'other'), expired, prolonged]) {
    assert.equal((await fetch(url)).status, 401, url)
  }
  assert.equal((await fetch(download, { method: 'POST', body })).status, 401)
})
