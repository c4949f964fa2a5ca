"""Checks paygrid with hazelcast-python-client: check.py ADDRESSES [TOKEN CA_FILE].

The nodes must run with this folder's grid.yaml.
"""

import dataclasses
import queue
import sys
import time
import unittest

import hazelcast
from hazelcast import aggregator, errors, predicate
from hazelcast.core import HazelcastJsonValue
from hazelcast.serialization.api import CompactSerializer

PATIENCE = 60


@dataclasses.dataclass
class Payment:
    system: str
    amount: int
    confirmed: bool = False


class PaymentSerializer(CompactSerializer):
    def write(self, writer, payment):
        writer.write_string("system", payment.system)
        writer.write_int64("amount", payment.amount)
        writer.write_boolean("confirmed", payment.confirmed)

    def read(self, reader):
        return Payment(reader.read_string("system"), reader.read_int64("amount"), reader.read_boolean("confirmed"))

    def get_type_name(self):
        return "python.Payment"

    def get_class(self):
        return Payment


def connect(**overrides):
    settings = dict(cluster_members=sys.argv[1].split(","), compact_serializers=[PaymentSerializer()], cluster_connect_timeout=PATIENCE)
    if len(sys.argv) > 2:
        settings.update(creds_username="gateway", creds_password=sys.argv[2], ssl_enabled=True, ssl_cafile=sys.argv[3])
    return hazelcast.HazelcastClient(**settings | overrides)


class Check(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.client = connect()
        cls.addClassCleanup(cls.client.shutdown)

    def map(self, name=None):
        return self.client.get_map(name or "python." + self._testMethodName).blocking()

    def test_entries(self):
        entries = self.map()
        for value in ["text", "12", 12, 1.5, True, bytearray(b"\xff"), HazelcastJsonValue('{"a": 1}'), {"pickled": 1}, Payment("pos", 1)]:
            entries.set("k", value)
            self.assertEqual(entries.get("k"), value)
        self.assertIsNone(entries.put_if_absent(7, "a", ttl=600))
        self.assertTrue(entries.replace_if_same(7, "a", "b"))
        self.assertFalse(entries.remove_if_same(7, "a"))
        self.assertEqual(entries.get_all([7, 8]), {7: "b"})
        self.assertCountEqual(entries.key_set(), ["k", 7])
        entries.clear()
        self.assertTrue(entries.is_empty())

    def test_queries(self):
        payments = self.map()
        payments.add_index(attributes=["system"])
        payments.put_all({f"p{i}": Payment(f"pos{i % 2}", 100 * i, i > 3) for i in range(6)})
        self.assertCountEqual(payments.key_set(predicate.sql("system = pos1 AND amount > 100")), ["p3", "p5"])
        chosen = predicate.and_(predicate.between("amount", 100, 400), predicate.not_(predicate.equal("confirmed", True)))
        self.assertEqual(payments.aggregate(aggregator.long_sum("amount"), chosen), 600)
        self.assertEqual(payments.aggregate(aggregator.max_("amount")), 500)
        self.assertEqual(payments.aggregate(aggregator.count(), predicate.ilike("system", "POS_")), 6)

    def test_locks(self):
        locks = self.map()
        locks.lock("k")
        other = connect(smart_routing=False)
        self.addCleanup(other.shutdown)
        self.assertFalse(other.get_map(locks.name).try_lock("k").result())
        locks.unlock("k")
        self.assertTrue(other.get_map(locks.name).try_put("k", 1).result())

    def test_live_and_durable_expiry(self):
        for name in ["python.live", "pending"]:
            heard, entries = queue.Queue(), self.map(name)
            registration = entries.add_entry_listener(include_value=True, expired_func=heard.put)
            entries.set("python", Payment("pos", 9), ttl=0.1)
            event = heard.get(timeout=PATIENCE)
            self.assertEqual((event.key, event.old_value), ("python", Payment("pos", 9)))
            entries.remove_entry_listener(registration)
        self.assertEqual(self.map("pending.unacked").remove("python"), Payment("pos", 9))

    def test_near_cache(self):
        other, far = connect(near_caches={"python.near": {}}), self.map("python.near")
        self.addCleanup(other.shutdown)
        near = other.get_map(far.name)

        def cached(value):
            deadline = time.monotonic() + PATIENCE
            while near.get("k").result() != value or len(near._near_cache) == 0:
                self.assertLess(time.monotonic(), deadline, f"{value} was never cached")
                time.sleep(0.01)

        for remove in [lambda: far.set_ttl("k", 0.1), far.clear]:
            for value in ["old", "new"]:
                far.set("k", value)
                cached(value)
            remove()
            cached(None)

    def test_transactions(self):
        entries = self.map()
        with self.client.new_transaction() as transaction:
            transaction.get_map(entries.name).put("{p}1", Payment("pos", 1))
            self.assertFalse(entries.contains_key("{p}1"))
        with self.assertRaisesRegex(errors.TransactionError, "different slots"):
            with self.client.new_transaction() as transaction:
                for key in ["a", "b"]:
                    transaction.get_map(entries.name).set(key, 1)
        self.assertEqual(entries.entry_set(), [("{p}1", Payment("pos", 1))])

    def test_refusals(self):
        with self.assertRaisesRegex(errors.ReachedMaxSizeError, "limit system"):
            for i in range(6):
                self.map("admitted").set(f"python{i}", Payment("python", i))
        with self.assertRaisesRegex(errors.UnsupportedOperationError, "IMap only"):
            self.client.get_queue("queue")
        with self.assertRaisesRegex(Exception, "does not support Sql.execute: .* Predicates.sql"):
            self.client.sql.execute("SELECT 1").result()
        with self.assertRaises(errors.IllegalStateError):
            connect(cluster_name="other", cluster_connect_timeout=0)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
