<!-- Apache Druid with its Kafka extension, for the slow tests. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>oncesink</groupId>
  <artifactId>dev-druid</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencyManagement>
    <dependencies>
      <!-- One library names a range of versions, from which Maven would take a beta. -->
      <dependency>
        <groupId>com.google.inject</groupId>
        <artifactId>guice</artifactId>
        <version>5.1.0</version>
      </dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>org.apache.druid</groupId>
      <artifactId>druid-services</artifactId>
      <version>33.0.0</version>
      <exclusions>
        <!-- Sigar is not on Maven Central, and only an optional monitor needs it. -->
        <exclusion><groupId>org.hyperic</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.druid.extensions</groupId>
      <artifactId>druid-kafka-indexing-service</artifactId>
      <version>33.0.0</version>
    </dependency>
  </dependencies>
</project>
