// Replay runs the synthetic workload, lake patterns or traces of keys through a node's own eviction and
// admission code, and through LRU and Belady's optimum. It prints a Markdown table.
//
//	go run ./test/replay
//	go run ./test/replay --policy mine.yaml --seeds 4,5 --capacity 6GiB
//	go run ./test/replay --patterns 64,2000
//	go run ./test/replay web07.trace.xz@1200,3000 gli.gz@500
package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/policy/shadow"
	"github.com/lakecache/lakecache/test/workload"
)

var (
	//go:embed fixed.yaml
	fixedFilter string
	//go:embed fitted.yaml
	fittedFilter string
)

type options struct {
	Traces   []string `arg:"" optional:"" name:"FILE@PAGES" help:"Traces to replay with caches of so many pages, as in web07.trace.xz@1200,3000. A .gz or .txt file has a decimal key a line, and any other has big-endian 32-bit keys. A .xz file needs the xz program. If the name starts with 'lake', a key is table<<25 | partition<<10 | page."`
	Patterns []uint16 `placeholder:"PAGES" help:"Replay lake patterns, made for caches of so many pages."`

	Seeds       []uint64  `default:"1,2,3" help:"Seeds of the synthetic workload. The first is also that of the patterns."`
	Capacity    lake.Size `default:"${capacity}" help:"Size of the cache."`
	Chunk       lake.Size `default:"1MiB" help:"The unit in which a page of 1MiB is filled. A node's is 16KiB."`
	WriteBudget lake.Size `help:"The most that the node may write in a day."`
	Policy      string    `type:"existingfile" help:"A policy file to try as well."`
	Advice      bool      `help:"Print the advice for the end of each run."`
	Trace       string    `type:"existingfile" help:"A trace to replay in place of the synthetic workload, each key a page of 1MiB."`
	Limit       uint      `help:"Replay only so many of a trace's keys."`
}

func main() {
	var o options
	command := kong.Parse(&o, kong.Vars{"capacity": strconv.Itoa(workload.CapacityBytes)})
	command.FatalIfErrorf(run(o, os.Stdout))
}

func run(o options, out io.Writer) error {
	s := setup{capacityBytes: int64(o.Capacity), chunkBytes: cmp.Or(int64(o.Chunk), pageBytes), writeBudgetBytes: int64(o.WriteBudget)}
	switch {
	case o.Capacity < pageBytes:
		return fmt.Errorf("a capacity of %s holds no page of %s", o.Capacity, lake.Size(pageBytes))
	case s.chunkBytes < pageBytes/64 || pageBytes%s.chunkBytes != 0:
		return fmt.Errorf("a chunk of %s is not a power of two from 16 KiB to 1 MiB", o.Chunk)
	case slices.Contains(o.Patterns, 0):
		return errors.New("--patterns needs a cache of at least one page")
	case len(o.Traces)+len(o.Patterns) == 0:
		return comparePolicies(o, s, out)
	case o.Trace != "" || o.Policy != "" || o.Advice:
		return errors.New("--trace, --policy and --advice don't go with --patterns or a list of traces")
	}
	table := gapTable{out: out}
	for _, argument := range o.Traces {
		if err := table.addFile(argument, o.Limit, s); err != nil {
			return err
		}
	}
	for _, pages := range o.Patterns {
		s.capacityBytes = int64(pages) * pageBytes
		for _, p := range patterns(int(pages), append(o.Seeds, 1)[0]) {
			table.add(p.name, readKeys(p.keys), s)
		}
	}
	table.finish()
	return nil
}

// A contender is one row of the table of policies.
type contender struct {
	name    string
	evictor evictor
	policy  *policy.Policy
}

func comparePolicies(o options, s setup, out io.Writer) error {
	contenders := []contender{{"LRU", newLRU, policy.Default()}}
	if o.Trace == "" {
		contenders = append(contenders,
			contender{"LRU, fixed filter", newLRU, mustParse(fixedFilter)},
			contender{"LRU, fitted filter", newLRU, mustParse(fittedFilter)})
	}
	contenders = append(contenders, contender{"the node", newNodeCache, policy.Default()}, contender{"Belady", newBelady, policy.Default()})
	if o.Policy != "" {
		text, err := os.ReadFile(o.Policy)
		if err != nil {
			return err
		}
		p, err := policy.Parse(o.Policy, text)
		if err != nil {
			return err
		}
		contenders = append(contenders, contender{"LRU, your policy", newLRU, p}, contender{"your policy", newNodeCache, p})
	}

	fmt.Fprint(out, "| input | policy | hit rate | origin GiB | written GiB |\n|---|---|--:|--:|--:|\n")
	if o.Trace != "" {
		t, err := loadTrace(o.Trace, o.Limit)
		if err == nil {
			compare(out, "trace", t, contenders, s, o.Advice)
		}
		return err
	}
	for _, seed := range o.Seeds {
		compare(out, fmt.Sprint("seed ", seed), splitReads(workload.Reads(seed)), contenders, s, o.Advice)
	}
	return nil
}

func compare(out io.Writer, input string, t *trace, contenders []contender, s setup, advise bool) {
	const gib = 1 << 30
	var r result
	for i, c := range contenders {
		s.policy, s.watched = c.policy, advise && i == len(contenders)-1
		r = replay(t, c.evictor, s)
		label := ""
		if i == 0 {
			label = fmt.Sprintf("%s, %.0f GiB read", input, float64(r.readBytes)/gib)
		}
		fmt.Fprintf(out, "| %s | %s | %.1f%% | %.0f | %.0f |\n", label, c.name, 100*r.hitRate(), float64(r.originBytes)/gib, float64(r.writtenBytes)/gib)
	}
	if advise {
		fmt.Fprintf(out, "\n%s\n", shadow.Advise(r.report).Policy)
	}
}

func mustParse(text string) *policy.Policy {
	p, err := policy.Parse("built-in policy", []byte(text))
	if err != nil {
		panic(err)
	}
	return p
}
