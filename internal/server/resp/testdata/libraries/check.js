// Each argument is a server, as the addresses of its nodes with commas between.
const assert = require('node:assert/strict');
const Redis = require('ioredis');
const { RateLimiterRedis } = require('rate-limiter-flexible');
const Redlock4 = require('redlock');
const Redlock5 = require('redlock5').default;

async function rateLimiter(clients) {
  const limiters = clients.map((storeClient) => new RateLimiterRedis({ storeClient, points: 10, duration: 3600 }));
  const tries = await Promise.allSettled(Array.from({ length: 18 }, (_, i) => limiters[i % limiters.length].consume('shop')));
  assert.equal(tries.filter((t) => t.status === 'fulfilled').length, 10);
  const [limiter] = limiters;
  const state = await limiter.get('shop');
  assert.equal(state.consumedPoints, 18);
  assert.ok(state.msBeforeNext > 3000_000);
  assert.equal((await limiter.reward('shop', 10)).remainingPoints, 2);
  await limiter.block('shop', 100);
  await assert.rejects(limiter.consume('shop'), (refusal) => refusal.msBeforeNext <= 100_000);
  assert.ok(await limiter.delete('shop'));
  assert.equal(await limiter.get('shop'), null);
}

async function redlock(Redlock, release, clients) {
  const [a, b] = [clients[0], clients.at(-1)].map((client) => new Redlock([client], { retryCount: 0 }));
  const keys = ['{js}a', '{js}b'];
  let lock = await a.acquire(keys, 100_000);
  await assert.rejects(b.acquire([keys[1]], 100_000));
  lock = await lock.extend(200_000);
  assert.ok((await clients[0].ttl(keys[0])) > 100);
  await release(lock);

  const lost = await a.acquire(keys, 100_000);
  await Promise.all(keys.map((key) => clients[0].expire(key, 0)));
  lock = await b.acquire(keys, 100_000);
  await assert.rejects(lost.extend(100_000));
  await assert.rejects(release(lost));
  assert.equal(await clients[0].get(keys[0]), lock.value);
  await release(lock);
}

(async () => {
  for (const server of process.argv.slice(2)) {
    console.log(server);
    const clients = server.split(',').map((node) => new Redis(`redis://${node}`));
    await rateLimiter(clients);
    await redlock(Redlock4, (lock) => lock.unlock(), clients);
    await redlock(Redlock5, (lock) => lock.release(), clients);
    await Promise.all(clients.map((client) => client.quit()));
  }
})();
