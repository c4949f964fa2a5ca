<?xml version="1.0" encoding="UTF-8"?>
<!-- The gateway's member, as it was. The tests start a real Hazelcast from this file. -->
<hazelcast xmlns="http://www.hazelcast.com/schema/config">
  <cluster-name>dev</cluster-name>
  <properties>
    <property name="hazelcast.phone.home.enabled">false</property>
    <property name="hazelcast.socket.bind.any">false</property>
    <property name="hazelcast.internal.map.expiration.task.period.seconds">1</property>
    <property name="hazelcast.internal.map.expiration.cleanup.operation.count">271</property>
    <property name="hazelcast.map.invalidation.batch.enabled">false</property>
  </properties>
  <network>
    <port>5701</port>
    <interfaces enabled="true">
      <interface>127.0.0.1</interface>
    </interfaces>
    <join>
      <auto-detection enabled="false"/>
      <multicast enabled="false"/>
    </join>
  </network>
  <map name="inflight">
    <time-to-live-seconds>60</time-to-live-seconds>
    <indexes>
      <index type="HASH"><attributes><attribute>merchant</attribute></attributes></index>
    </indexes>
  </map>
  <map name="session*">
    <time-to-live-seconds>3600</time-to-live-seconds>
  </map>
</hazelcast>
