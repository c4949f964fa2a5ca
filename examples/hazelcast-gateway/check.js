// Checks paygrid, or Hazelcast, with the client for Node.js: node check.js ADDRESSES.
// PAYGRID_TOKEN holds the token, if one is needed.
'use strict';

const assert = require('node:assert/strict');
const { randomUUID } = require('node:crypto');
const { after, before, test } = require('node:test');
const { setTimeout: pause } = require('node:timers/promises');
const { Aggregators, BigDecimal, Client, LocalDateTime, Predicates } = require('hazelcast-client');

class Fee {
  constructor(amount, due, tags) {
    Object.assign(this, { amount, due, tags });
  }
}

const feeSerializer = {
  getClass: () => Fee,
  getTypeName: () => 'node.Fee',
  read: (reader) => new Fee(reader.readDecimal('amount'), reader.readTimestamp('due'), reader.readArrayOfString('tags')),
  write(writer, fee) {
    writer.writeDecimal('amount', fee.amount);
    writer.writeTimestamp('due', fee.due);
    writer.writeArrayOfString('tags', fee.tags);
  },
};

function connect() {
  const password = process.env.PAYGRID_TOKEN;
  return Client.newHazelcastClient({
    network: { clusterMembers: process.argv[2].split(',') },
    security: password ? { usernamePassword: { username: 'gateway', password } } : {},
    serialization: { compact: { serializers: [feeSerializer] } },
    nearCaches: { 'near-*': {} },
    connectionStrategy: { connectionRetry: { clusterConnectTimeoutMillis: 120_000 } },
    properties: { 'hazelcast.logging.level': 'OFF' },
  });
}

async function until(what, condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await pause(10)) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
  }
}

let client, other;
const fresh = () => client.getMap(`node-${randomUUID()}`);
const keys = async (map, predicate) => (await map.keySetWithPredicate(predicate)).sort();

before(async () => {
  [client, other] = await Promise.all([connect(), connect()]);
});
after(() => Promise.all([client.shutdown(), other.shutdown()]));

test('values come back as they went', async () => {
  const map = await fresh();
  for (const value of ['text', '12', 1.5, true, { amount: 5, tags: [] }, [1, 2], Buffer.from([0, 255]), new Date(0)]) {
    await map.set(7, value);
    assert.deepEqual(await map.get(7), value);
    assert.ok(await map.remove(7, value));
  }
});

test('pages of Dates that differ by a millisecond', async () => {
  const map = await fresh();
  const dates = [0, 1, 2, 3, 4].map((i) => new Date(1_700_000_000_000 + i));
  await map.putAll(dates.map((date, i) => [`k${9 - i}`, date]));
  const paging = Predicates.paging(Predicates.greaterThan('this', dates[1]), 2);
  for (const page of [dates.slice(2, 4), dates.slice(4), []]) {
    assert.deepEqual((await map.valuesWithPredicate(paging)).toArray(), page);
    paging.nextPage();
  }
  assert.deepEqual(await map.keySetWithPredicate(Predicates.paging(null, 2)), ['k5', 'k6']);
});

test('conditional and bulk calls', async () => {
  const map = await fresh();
  await map.putAll([['a', 1], ['b', 2]]);
  assert.equal(await map.putIfAbsent('a', 9), 1);
  assert.equal(await map.replaceIfSame('a', 9, 3), false);
  assert.equal(await map.replace('a', 3), 1);
  assert.equal(await map.tryPut('c', 4, 0), true);
  assert.equal(await map.tryRemove('c', 0), true);
  assert.equal(await map.setTtl('b', 3_600_000), true);
  assert.ok((await map.getEntryView('b')).expirationTime.toNumber() < Date.now() + 7_200_000);
  await map.set('b', 2, Number.MAX_SAFE_INTEGER);
  assert.deepEqual((await map.getAll(['a', 'b', 'c'])).sort(), [['a', 3], ['b', 2]]);
  await map.clear();
  assert.ok(await map.isEmpty());
});

test('each lock takes one unlock, though this client numbers no calls', async () => {
  const map = await fresh();
  const elsewhere = await other.getMap(map.getName());
  await map.lock('k');
  assert.ok(await map.tryLock('k'));
  await map.unlock('k');
  assert.equal(await elsewhere.tryLock('k'), false);
  const waiting = elsewhere.lock('k');
  await map.unlock('k');
  await waiting;
  await assert.rejects(map.unlock('k'));
  await elsewhere.unlock('k');
  assert.equal(await map.isLocked('k'), false);
});

test('a locked entry outlasts its deadline, and a delete is heard without its value', async () => {
  const map = await fresh();
  const heard = [];
  const hear = (what) => (event) => heard.push(`${what} ${event.key} ${event.oldValue}`);
  await map.addEntryListener({ removed: hear('removed'), expired: hear('expired') }, undefined, true);
  for (const key of ['confirmed', 'left']) {
    await map.lock(key);
    await map.set(key, 'payment', 1000);
  }
  await map.set('unlocked', 'payment', 3000);
  await until('the deadlines to pass', () => heard.length > 0);
  assert.equal(await map.size(), 2);
  await map.delete('confirmed');
  await Promise.all([map.unlock('confirmed'), map.unlock('left')]);
  await until('three events', () => heard.length >= 3);
  assert.deepEqual(heard.sort(), ['expired left payment', 'expired unlocked payment', 'removed confirmed null']);
});

test('objects are queried as JSON', async () => {
  const map = await fresh();
  await map.addIndex({ attributes: ['merchant'] });
  await map.putAll([['a', { merchant: 'M1', amount: 100 }], ['b', { merchant: 'M1', amount: 2e7 }], ['c', { merchant: 'M2', amount: 5 }]]);
  assert.deepEqual(await keys(map, Predicates.and(Predicates.equal('merchant', 'M1'), Predicates.lessThan('amount', Infinity))), ['a', 'b']);
  assert.deepEqual(await keys(map, Predicates.inPredicate('amount', 5, 2e7)), ['b', 'c']);
  assert.equal((await map.aggregateWithPredicate(Aggregators.count(), Predicates.sql('amount > 50'))).toNumber(), 2);
  assert.equal(await map.aggregate(Aggregators.floatingPointSum('amount')), 20_000_105);
});

test('Compact fields keep their types in queries', async () => {
  const map = await fresh();
  const fee = (amount, due, tags) => new Fee(BigDecimal.fromString(amount), LocalDateTime.fromString(due), tags);
  await map.set('a', fee('1234567890123456.7', '2024-01-05T03:00:00', []));
  await map.set('b', fee('1234567890123456.8', '2024-01-05T03:00:01', ['vip']));
  assert.deepEqual(await keys(map, Predicates.sql('amount > 1234567890123456.7')), ['b']);
  assert.deepEqual(await keys(map, Predicates.sql("due = '2024-01-05T03:00'")), ['a']);
  assert.deepEqual(await keys(map, Predicates.equal('tags[any]', null)), ['a']);
});

test('a near cache answers, and follows writes, expiry and clear', async () => {
  const near = await client.getMap(`near-${randomUUID()}`);
  const far = await other.getMap(near.getName());
  const cached = (value) => until(`${value} to be cached`, async () => {
    const hits = near.nearCache.getStatistics().hitCount;
    return (await near.get('k')) === value && near.nearCache.getStatistics().hitCount > hits;
  });
  for (const remove of [() => far.setTtl('k', 1000), () => far.clear()]) {
    for (const value of ['old', 'new']) {
      await far.set('k', value);
      await cached(value);
    }
    await remove();
    await until('the entry to go', async () => (await near.get('k')) === null);
  }
});

test('a map is listed, and its clear is heard with a count', async () => {
  const map = await fresh();
  assert.ok((await other.getDistributedObjects()).some((object) => object.getName() === map.getName()));
  const heard = [];
  await map.addEntryListener({ mapCleared: (event) => heard.push(event.numberOfAffectedEntries) });
  await map.putAll([['a', 1], ['b', 2]]);
  await map.clear();
  await until('the event', () => heard.length > 0);
  assert.deepEqual(heard, [2]);
});
