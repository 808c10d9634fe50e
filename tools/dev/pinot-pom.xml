<!-- Apache Pinot with its Kafka and JSON plugins, for the slow tests. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>oncesink</groupId>
  <artifactId>dev-pinot</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.pinot</groupId>
      <artifactId>pinot-tools</artifactId>
      <version>0.11.0</version>
      <exclusions>
        <!-- These are not on Maven Central, or need jars that are not. -->
        <exclusion><groupId>io.confluent</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.pinot</groupId><artifactId>pinot-orc</artifactId></exclusion>
        <!-- These hold older copies of classes that Pinot uses. -->
        <exclusion><groupId>org.apache.hadoop</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>javax.ws.rs</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>log4j</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.slf4j</groupId><artifactId>slf4j-log4j12</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
