#!/bin/bash
# Usage: tests/kafka-broker.sh PORT [SETTING=VALUE...]
#
# Runs one throwaway Apache Kafka node on 127.0.0.1:PORT, in the foreground, until SIGTERM. It needs Java 17, and
# Maven on first use. The settings replace those below; in them, CONTROLLER_PORT stands for the port that is picked
# for the controller. If KAFKA_DATA names a directory, the data is kept there, so that the broker can be restarted.
set -euo pipefail

if [[ ! ${1:-} =~ ^[0-9]+$ ]]; then
    echo "usage: $0 PORT [SETTING=VALUE...]" >&2
    exit 64
fi
port=$1
shift

jars=$("$(dirname "$0")/kafka/jars.sh" org.apache.kafka:kafka_2.13:4.1.1 org.slf4j:slf4j-simple:1.7.36)
if [[ -n ${KAFKA_DATA:-} ]]; then
    data=$KAFKA_DATA
    mkdir -p "$data"
else
    data=$(mktemp -d)
    trap 'rm -rf "$data"' EXIT
fi
controller=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')

cat >"$data/server.properties" <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
log.dirs=$data/log
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=1048576
num.network.threads=2
num.io.threads=4
END
printf '%s\n' "${@//CONTROLLER_PORT/$controller}" >>"$data/server.properties"

java=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -cp "$jars/*"
    -Dorg.slf4j.simpleLogger.defaultLogLevel="${KAFKA_LOG:-warn}")
if [[ ! -e $data/log/meta.properties ]]; then
    "${java[@]}" kafka.tools.StorageTool format --config "$data/server.properties" \
        --cluster-id "$(head -c 16 /dev/urandom | basenc --base64url | tr -d = | sed 's/^-/A/')" >&2
fi

# With nothing to remove afterwards, this process is the broker, so that a test can kill it outright.
[[ -z ${KAFKA_DATA:-} ]] || exec "${java[@]}" kafka.Kafka "$data/server.properties"
"${java[@]}" kafka.Kafka "$data/server.properties" &
broker=$!
trap 'kill "$broker"; wait "$broker" || true; exit 0' TERM INT
wait "$broker"
