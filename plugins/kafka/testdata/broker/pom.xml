<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Only fetches the broker's jars: mvn dependency:copy-dependencies -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>paygrid.test</groupId>
  <artifactId>kafka-broker</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.4.0</version>
    </dependency>
  </dependencies>
</project>
