package ctl

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/lake"
)

// A page is a command's output for people. All that goes in is shown as text, whoever named it.
type page struct{ w *tabwriter.Writer }

// row adds a line whose cells line up with those of the rows next to it.
func (p page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cli.Text(fmt.Sprint(cell))
	}
	fmt.Fprintln(p.w, strings.Join(texts, "\t"))
}

func (p page) linef(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// text adds whole lines.
func (p page) text(lines string) {
	for line := range strings.Lines(lines) {
		p.row(strings.TrimSuffix(line, "\n"))
	}
}

// show prints an answer as JSON or by draw, and then fails if it leaves out any node.
func (g *Globals) show(answer any, missing []string, draw func(page)) (err error) {
	if g.JSON {
		err = g.printJSON(answer)
	} else {
		out := bufio.NewWriter(g.stdout) // which remembers a failure, as the tabwriter doesn't
		p := page{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
		draw(p)
		err = cmp.Or(p.w.Flush(), out.Flush())
	}
	if err == nil && len(missing) > 0 {
		return partialError(fmt.Sprintf("this leaves out %s, which didn't answer; cachectl doctor says what to do", nodeList(missing)))
	}
	return err
}

// A partialError says that a command has done its work on some nodes, but not on all.
type partialError string

func (e partialError) Error() string { return string(e) }

// ExitStatus is for [cli.Main].
func (partialError) ExitStatus() int { return 3 }

// notef tells the user something that is no part of the answer.
func (g *Globals) notef(format string, args ...any) {
	fmt.Fprintf(g.stderr, "cachectl: %s\n", cli.Text(fmt.Sprintf(format, args...)))
}

// printJSON prints a value, and a message as the JSON routes would.
func (g *Globals) printJSON(value any) (err error) {
	if m, ok := value.(proto.Message); ok {
		var text json.RawMessage
		if text, err = (protojson.MarshalOptions{EmitDefaultValues: true}).Marshal(m); err != nil {
			return err
		}
		value = text
	}
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(g.stdout, "%s\n", escapeInvisible(text))
	}
	return err
}

// escapeInvisible covers what JSON allows in a string but a terminal acts on, such as U+009B.
func escapeInvisible(text []byte) []byte {
	var out bytes.Buffer
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.Bytes()
}

// nodeList returns "node a" or "nodes a, b and c".
func nodeList(ids []string) string {
	return english.PluralWord(len(ids), "node", "") + " " + english.WordSeries(ids, "and")
}

func union(a, b []string) []string {
	all := append(append([]string{}, a...), b...)
	slices.Sort(all)
	return slices.Compact(all)
}

func percent(part, whole int64) string {
	if whole <= 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

// requestsOf gives the number of the clients' requests, and those to the origin by kind. Nodes of the
// first release serve bytes without counting either.
func requestsOf(servedBytes int64, client, origin lake.Calls) (fromClients, toOrigin string) {
	if servedBytes > 0 && client.Total() == 0 {
		return "unknown", "unknown"
	}
	return fmt.Sprint(client.Total()), byKind(origin)
}

// byKind lists requests by kind, as in "33 GET, 2 LIST".
func byKind(c lake.Calls) string {
	var kinds []string
	for kind, n := range c {
		if n > 0 {
			kinds = append(kinds, fmt.Sprint(n, " ", strings.ToUpper(lake.Call(kind).String())))
		}
	}
	return cmp.Or(strings.Join(kinds, ", "), "none")
}

func hitRate(t lake.Tally) string { return percent(t.CacheBytes()+t.PeerBytes(), t.Delivered()) }

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }
