"""Each argument is a server, as the addresses of its nodes with commas between."""
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import limits
import redis


def raises(kind, call):
    try:
        call()
    except kind:
        return True
    return False


def lock(a, b):
    mine, theirs = a.lock("py-lock", timeout=100), b.lock("py-lock", timeout=100)
    assert mine.acquire(blocking=False) and not theirs.acquire(blocking=False)
    assert mine.extend(100) and b.ttl("py-lock") > 100
    assert mine.reacquire() and b.ttl("py-lock") <= 100
    mine.release()
    assert mine.acquire(blocking=False)
    a.pexpire("py-lock", 1)
    assert theirs.acquire(sleep=0.01)
    assert raises(redis.exceptions.LockNotOwnedError, lambda: mine.extend(1))
    assert raises(redis.exceptions.LockNotOwnedError, mine.release)
    assert theirs.owned()
    theirs.release()


def pipeline(a, b):
    assert a.pipeline().set("{py}a", 1).incr("{py}a").expire("{py}a", 100).get("{py}b").execute() == [True, 2, True, None]
    double = a.register_script("return redis.call('incrby', KEYS[1], redis.call('get', KEYS[1]))")
    assert double(["{py}a"], client=b.pipeline()).execute() == [4]
    with a.pipeline() as p:
        p.watch("{py}a")
        b.incr("{py}a")
        p.multi()
        p.set("{py}b", 1)
        assert raises(redis.WatchError, p.execute)
    assert b.mget("{py}a", "{py}b") == [b"5", None]


def fixed_window(nodes):
    limiters = [limits.strategies.FixedWindowRateLimiter(limits.storage.storage_from_string("redis://" + n)) for n in nodes]
    item = limits.parse("10/hour")
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda i: limiters[i % len(nodes)].hit(item, "shop"), range(18))) == 10
    stats = limiters[0].get_window_stats(item, "shop")
    assert stats.remaining == 0 and stats.reset_time > time.time() + 3000 and not limiters[0].test(item, "shop")
    limiters[0].clear(item, "shop")
    assert limiters[-1].hit(item, "shop")


for server in sys.argv[1:]:
    print(server)
    nodes = server.split(",")
    for protocol in (2, 3):
        a, b = (redis.Redis.from_url("redis://" + n, protocol=protocol, socket_timeout=60) for n in (nodes[0], nodes[-1]))
        lock(a, b)
        pipeline(a, b)
    fixed_window(nodes)
