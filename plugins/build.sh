#!/usr/bin/env bash
# Builds and checks the engine plug-ins. "make plugins" and "make test-plugins" first install what it needs.
#
#   plugins/build.sh STEP...
#
# The steps are trino, presto and hadoop, which each write dist/lakecache-STEP.jar; test; and lint.
set -euo pipefail
cd "$(dirname "$0")"

tools=${LAKECACHE_TOOLS:-$HOME/.cache/lakecache}
spark=("$tools"/spark/lib/python3*/site-packages/pyspark/jars)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# These JVMs live for seconds.
quick=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

class_path() { (IFS=:; echo "$*"); }

# compile OUT RELEASE CLASS_PATH SOURCE... leaves out two warnings that are about the engines' jars: their
# manifests name jars that aren't there, and their classes carry annotations that aren't.
compile() {
  local sources
  mapfile -t sources < <(find "${@:4}" -name '*.java')
  javac "${quick[@]/#/-J}" -Xlint:all,-path,-classfile -Werror -proc:none -g -encoding UTF-8 \
    -d "$1" --release "$2" -cp "$3" "${sources[@]}"
}

# package NAME RELEASE CLASS_PATH SOURCE... gives the same bytes for the same sources.
package() {
  local classes=$work/$1 jar=../dist/lakecache-$1.jar files
  [ -d "$work/core" ] || compile "$work/core" 8 "$work/core" core/src
  cp -R "$work/core" "$classes"
  compile "$classes" "$2" "$classes:$3" "${@:4}"
  [ ! -d "$1/resources" ] || cp -R "$1/resources/." "$classes"
  mapfile -t files < <(cd "$classes" && find . -type f | LC_ALL=C sort)
  (cd "$classes" && jar "${quick[@]/#/-J}" --create --file ../out.jar --no-manifest --date 2020-01-01T00:00:00Z "${files[@]}")
  mkdir -p ../dist
  mv "$work/out.jar" "$jar"
  echo "${jar#../}"
}

for step; do
  case $step in
  trino)
    home=$tools/trino/opt/trino-server
    package trino 17 "$(class_path "$home"/lib/{trino-spi,slice,jackson-annotations}-*.jar \
      "$home"/plugin/hive/{trino-filesystem,trino-plugin-toolkit,guice,jakarta.inject-api,units}-*.jar)" trino/src
    ;;
  presto)
    home=$tools/presto/opt/presto-server
    package presto 8 "$(class_path "$home"/lib/{presto-spi,presto-common,jackson-annotations}-*.jar \
      "$home"/plugin/iceberg/{presto,hadoop,guava}-*.jar)" presto/src hadoop/src/io/lakecache/hadoop/{CachingInputStream,StockFile}.java
    ;;
  hadoop)
    package hadoop 8 "$(class_path "${spark[0]}"/{hadoop-client,spark-core,spark-common-utils,scala-library}*.jar)" hadoop/src
    ;;
  test)
    junit=$(class_path /usr/share/java/{junit-jupiter-{api,engine},junit-platform-{commons,console,engine,launcher,reporting}}.jar \
      /usr/share/java/{apiguardian-api,opentest4j,opentest4j-reporting-{events,schema},picocli}.jar)
    compile "$work/test" 17 "$junit:${spark[0]}/*" {core,hadoop}/{src,test}
    java "${quick[@]}" -cp "$work/test:$junit:${spark[0]}/*" org.junit.platform.console.ConsoleLauncher \
      --scan-classpath "$work/test" --fail-if-no-tests --disable-banner --disable-ansi-colors --details summary
    ;;
  lint) checkstyle -c checkstyle.xml ./*/src ./*/test ;;
  *)
    echo "build.sh: unknown step $step" >&2
    exit 2
    ;;
  esac
done
