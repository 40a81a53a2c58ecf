//go:build engines

package engines

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
)

// A sparkSite has a local Spark on the first machine.
type sparkSite struct {
	*site
	requests     *json.Encoder
	answers      *json.Decoder
	answerPipe   *os.File
	small, large *wideTable
}

func TestSpark(t *testing.T) {
	s := &sparkSite{site: newSite(t, origins{hdfs: true}), small: smallGroups(), large: largeGroups()}
	s.start(t)
	defer linger(t)
	t.Run("reads", s.testReads)
	t.Run("writes", s.testWrites)
	t.Run("preferred-locations", s.testPreferredLocations)
	t.Run("cold-column", s.testColdColumn)
}

func (s *sparkSite) start(t *testing.T) {
	// A local Spark that waits for another host never looks at the task again.
	const local = `spark.master local[2]
spark.locality.wait 0
spark.ui.enabled false
spark.ui.showConsoleProgress false
spark.sql.shuffle.partitions 2
spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData
`
	dir := t.TempDir()
	files, err := engineconfig.Files("spark", s.setup(ownHost))
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, files[0].Name), []byte(local+files[0].Text), 0o644))
	script, err := filepath.Abs("testdata/spark.py")
	check(t, err)
	answers, answering, err := os.Pipe()
	check(t, err)
	defer answering.Close()
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	defer log.Close()

	cmd := exec.Command(cluster.Tool(t, "spark", "bin/python"), script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = dir, log, log, []*os.File{answering}
	cmd.Env = []string{
		"PATH=" + filepath.Dir(cmd.Path) + ":" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C.UTF-8",
		"SPARK_CONF_DIR=" + dir, "SPARK_LOCAL_DIRS=" + dir, "SPARK_LOCAL_IP=" + ownHost,
	}
	requests, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		requests.Close()
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop() // in case it hangs
		err := cmd.Wait()
		answers.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("Spark ended with %v; the end of its log:\n%s", err, text[max(len(text)-4000, 0):])
		}
	})
	s.requests, s.answers = json.NewEncoder(requests), json.NewDecoder(answers)
	s.answers.UseNumber()
	s.answerPipe = answers
}

func (s *sparkSite) ask(t *testing.T, kind, text string) [][]any {
	t.Helper()
	check(t, s.requests.Encode(map[string]string{kind: text}))
	var answer struct {
		Rows  [][]any
		Error string
	}
	check(t, s.answerPipe.SetReadDeadline(time.Now().Add(5*time.Minute)))
	check(t, s.answers.Decode(&answer))
	if answer.Error != "" {
		t.Fatalf("%s\n%.3000s", text, answer.Error)
	}
	return answer.Rows
}

func (s *sparkSite) sql(t *testing.T, statement string) [][]any {
	t.Helper()
	return s.ask(t, "sql", statement)
}

func (s *sparkSite) declare(t *testing.T, w *wideTable) {
	w.write(t, s.site)
	s.sql(t, "CREATE TABLE IF NOT EXISTS "+w.name+wideColumns+" USING parquet LOCATION '"+s.hdfsURI(w.name)+"'")
}

func (s *sparkSite) testReads(t *testing.T) {
	s.declare(t, s.small)
	s.coldThenWarm(t, func() { sameRows(t, "the sums", s.sql(t, sumOfAll+s.small.name), s.small.allSums()) })
}

// testWrites reads the table after each statement, and looks at its folder in HDFS.
func (s *sparkSite) testWrites(t *testing.T) {
	source := func(from, to int) string {
		return fmt.Sprintf("SELECT id, concat('100%% é+', id %% 3) AS part FROM range(%d, %d)", from, to)
	}
	for _, format := range []string{"parquet", "orc"} {
		table := "written_" + format
		step := func(statement string, from, to int) {
			t.Helper()
			s.sql(t, statement)
			const summary = "SELECT part, count(*), sum(id) FROM %s GROUP BY 1 ORDER BY 1"
			want := s.sql(t, fmt.Sprintf(summary, "("+source(from, to)+")"))
			if seen := s.measure(func() { sameRows(t, statement, s.sql(t, fmt.Sprintf(summary, table)), want) }); seen.fetched == 0 {
				t.Error("the new files weren't read through the cache")
			}
			entries, err := s.warehouse.Client.ReadDir("/warehouse/" + table)
			check(t, err)
			if len(entries) != 4 || entries[0].Name() != "_SUCCESS" {
				t.Errorf("HDFS has %d entries in the table's folder, want _SUCCESS and three partitions", len(entries))
			}
		}
		step("CREATE TABLE "+table+" USING "+format+" PARTITIONED BY (part) LOCATION '"+s.hdfsURI(table)+"' AS "+source(0, 1000), 0, 1000)
		step("INSERT INTO "+table+" "+source(1000, 3000), 0, 3000)
		step("INSERT OVERWRITE "+table+" "+source(5000, 5500), 5000, 5500)
	}
}

func (s *sparkSite) testPreferredLocations(t *testing.T) {
	sections, owners := 0, map[string]int{}
	for _, w := range []*wideTable{s.small, s.large} {
		s.declare(t, w)
		for _, piece := range s.ask(t, "partitions", w.name) {
			offset, err := piece[2].(json.Number).Int64()
			check(t, err)
			owner := s.owner(piece[1].(string), offset)
			if piece[0] != owner || offset%lake.SectionBytes != 0 {
				t.Errorf("Spark prefers %q for %s at %d, and the ring %s", piece[0], piece[1], offset, owner)
			}
			sections++
			owners[owner]++
		}
	}
	t.Logf("%d sections, by owner %v", sections, owners)
	if len(owners) != 2 {
		t.Error("both nodes should own some sections")
	}
}

func (s *sparkSite) testColdColumn(t *testing.T) {
	for _, w := range []*wideTable{s.small, s.large} {
		s.declare(t, w)
		ratio := w.scanColdColumn(t, s.site, func(sql string) [][]any { return s.sql(t, sql+w.name) })
		if w == s.large && ratio > 2 {
			t.Error("want at most 2")
		}
	}
}
