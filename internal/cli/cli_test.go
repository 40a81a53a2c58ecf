package cli_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/lake"
)

type flags struct {
	cli.Standard
	Mount    []string `sep:"\n"`
	Join     []string
	PageSize lake.Size `default:"1MiB"`
	Fill     string    `default:"owner" enum:"owner,local"`
	Wait     time.Duration
	Weight   int
	Insecure bool
	Keys     string `guard:""`
}

func parse(t *testing.T, config string, args ...string) (string, error) {
	name := filepath.Join(t.TempDir(), "node.yaml")
	if err := os.WriteFile(name, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("LAKECACHE_CONFIG", name)
	var f flags
	_, err := cli.Parse(&f, "test", args, io.Discard)
	return fmt.Sprintf("%q %q %d %s %v %d %v", f.Mount, f.Join, f.PageSize, f.Fill, f.Wait, f.Weight, f.Insecure), err
}

func TestAConfigFileAsPeopleWriteIt(t *testing.T) {
	const clean = "mount:\n  - a=/x,y\n  - b=/z\njoin: [h:1, h:2]\npage-size: 64KiB\nfill: local\nwait: 0\nweight: 2\ninsecure: true\n"
	const want = `["a=/x,y" "b=/z"] ["h:1" "h:2"] 65536 local 0s 2 true`
	for _, config := range []string{
		clean,
		"---\n" + clean + "---\n# the end\n",
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		strings.Replace(clean, "page-size: 64KiB", "Page_Size: 64 kib", 1),
		strings.Replace(clean, "page-size: 64KiB", "pageSize: 65536", 1),
		strings.Replace(clean, "[h:1, h:2]", "h:1,h:2", 1),
		strings.Replace(clean, "true", "Yes", 1),
		strings.Replace(clean, "local", "LOCAL", 1),
	} {
		if got, err := parse(t, config); err != nil || got != want {
			t.Errorf("%q gives %s: %v", config, got, err)
		}
	}
	if got, err := parse(t, "# nothing yet\n"); err != nil || got != "[] [] 1048576 owner 0s 0 false" {
		t.Errorf("an empty file gives %s: %v", got, err)
	}
}

func TestFlagsOutrankVariablesWhichOutrankTheFile(t *testing.T) {
	t.Setenv("LAKECACHE_WEIGHT", "3")
	t.Setenv("LAKECACHE_PAGE_SIZE", "8KiB")
	t.Setenv("LAKECACHE_MOUNT", "a=/x\nb=/y")
	got, err := parse(t, "weight: 2\npage-size: 4KiB\nfill: local\njoin: [h:1]", "--weight", "4", "--join", "h:2", "--join", "h:3")
	if want := `["a=/x" "b=/y"] ["h:2" "h:3"] 8192 local 0s 4 false`; err != nil || got != want {
		t.Errorf("got %s, want %s: %v", got, want, err)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for config, want := range map[string]string{
		"weight: 1\npgae-size: 1MiB":             `node.yaml:2: unknown key "pgae-size" (known: fill, insecure,`,
		"\npage-size: -4KiB":                     `node.yaml:2: page-size: "-4KiB" is not a size`,
		"fill: everywhere":                       `node.yaml:1: fill: "everywhere" is not one of owner,local`,
		"weight: 1\nWeight: 2":                   "node.yaml:2: Weight is given twice",
		"weight: 010":                            "node.yaml:1: weight: 010 starts with a zero",
		"page-size: 64":                          "node.yaml:1: page-size: 64 has no unit",
		"wait: 1M":                               "node.yaml:1: wait: the M in 1M is minutes",
		"weight: [1, 2]":                         "node.yaml:1: weight: expected one value",
		"mount: {a: /x}":                         "node.yaml:1: mount: expected a list",
		"- weight":                               "node.yaml:1: expected lines of",
		"#" + strings.Repeat(" ", 4<<20):         "over the limit of 4 MiB",
		"weight: 1\nfill: 'unclosed\nwait: 1s\n": "node.yaml:4: not valid YAML",
		"weight: 1\n---\nkeys: k.yaml":           `node.yaml:3: this follows a "---" line`,
		"weight: 1\n...\n---\nkeys: k":           `node.yaml:4: this follows a "---" line`,
		"weight: 1\nkeys:\n":                     "node.yaml:2: keys is empty",
		"keys: ''":                               "node.yaml:1: keys is empty",
		"keys: ~":                                "node.yaml:1: keys is empty",
	} {
		if _, err := parse(t, config); !errors.As(err, new(cli.UsageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %s", config, err, want)
		}
	}
	if _, err := parse(t, "", "--wieght=1"); err == nil || !strings.Contains(err.Error(), `did you mean "--weight"`) {
		t.Errorf("a mistyped flag gives %v", err)
	}
}

func TestAnEmptyGuardIsRefusedWhereverItIsGiven(t *testing.T) {
	if _, err := parse(t, "keys: k.yaml", "--keys", ""); err == nil || !strings.Contains(err.Error(), "--keys is empty") {
		t.Errorf("an empty flag gives %v", err)
	}
	t.Setenv("LAKECACHE_KEYS", "")
	if _, err := parse(t, ""); err == nil || !strings.Contains(err.Error(), "LAKECACHE_KEYS is empty") {
		t.Errorf("an empty variable gives %v", err)
	}
	if _, err := parse(t, "keys: k.yaml"); err != nil {
		t.Errorf("an empty variable beside a value in the file gives %v", err)
	}
}

func TestTextShowsEscapes(t *testing.T) {
	if got := cli.Text("日本 a\x1b[2J\n\u202e'"); got != `日本 a\x1b[2J\n\u202e'` {
		t.Errorf("got %s", got)
	}
}
