<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>sqsrpc</groupId>
    <artifactId>clients</artifactId>
    <version>0</version>
  </parent>

  <artifactId>temporary-queues</artifactId>

  <properties>
    <!-- The version that the Temporary Queue Client is built on. It speaks the Query protocol. -->
    <aws.sdk.version>2.20.30</aws.sdk.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.amazonaws</groupId>
      <artifactId>amazon-sqs-java-temporary-queues-client</artifactId>
      <version>2.0.1</version>
      <exclusions>
        <exclusion>
          <groupId>software.amazon.awssdk</groupId>
          <artifactId>test-utils</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
