<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Only fetches the jars for Host.java: mvn dependency:copy-dependencies -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>paygrid.test</groupId>
  <artifactId>j8583-host</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>net.sf.j8583</groupId>
      <artifactId>j8583</artifactId>
      <version>2.0.0</version>
    </dependency>
  </dependencies>
</project>
