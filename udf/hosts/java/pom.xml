<?xml version="1.0" encoding="UTF-8"?>
<!--
  The jars that are installed beside the host: what users' jars mark as `provided`, and what those need to load.
  A change of Kryo's major version changes how accumulators are stored: see Accumulators.FORMAT.
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tailrace</groupId>
  <artifactId>tailrace-host-libraries</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <flink.version>2.3.0</flink.version>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <configuration>
          <outputDirectory>${project.basedir}</outputDirectory>
          <artifactItems>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-cdc-common</artifactId><version>3.6.0-2.2</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-table-common</artifactId><version>${flink.version}</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-core</artifactId><version>${flink.version}</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-core-api</artifactId><version>${flink.version}</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-annotations</artifactId><version>${flink.version}</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-metrics-core</artifactId><version>${flink.version}</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-shaded-asm-9</artifactId><version>9.9.1-21.0</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-shaded-jackson</artifactId><version>2.20.1-21.0</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-shaded-guava</artifactId><version>33.5.0-jre-21.0</version></artifactItem>
            <artifactItem><groupId>org.apache.flink</groupId><artifactId>flink-shaded-guava</artifactId><version>31.1-jre-17.0</version></artifactItem>
            <artifactItem><groupId>org.apache.commons</groupId><artifactId>commons-lang3</artifactId><version>3.18.0</version></artifactItem>
            <artifactItem><groupId>commons-codec</groupId><artifactId>commons-codec</artifactId><version>1.17.0</version></artifactItem>
            <artifactItem><groupId>commons-collections</groupId><artifactId>commons-collections</artifactId><version>3.2.2</version></artifactItem>
            <artifactItem><groupId>org.snakeyaml</groupId><artifactId>snakeyaml-engine</artifactId><version>2.6</version></artifactItem>
            <artifactItem><groupId>com.google.code.findbugs</groupId><artifactId>jsr305</artifactId><version>1.3.9</version></artifactItem>
            <artifactItem><groupId>com.esotericsoftware</groupId><artifactId>kryo</artifactId><version>5.6.2</version></artifactItem>
            <artifactItem><groupId>com.esotericsoftware</groupId><artifactId>minlog</artifactId><version>1.3.1</version></artifactItem>
            <artifactItem><groupId>com.esotericsoftware</groupId><artifactId>reflectasm</artifactId><version>1.11.9</version></artifactItem>
            <artifactItem><groupId>org.objenesis</groupId><artifactId>objenesis</artifactId><version>3.4</version></artifactItem>
            <artifactItem><groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>1.7.36</version></artifactItem>
            <artifactItem><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
