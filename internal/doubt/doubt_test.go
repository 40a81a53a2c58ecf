package doubt

import (
	"strings"
	"testing"
)

func TestDoubts(t *testing.T) {
	for _, c := range []struct {
		of    func(string) string
		want  string
		texts []string
	}{
		{Number, "octal", []string{"010", "-010", "0_10"}},
		{Number, "", []string{"0", "10", "07", "08", "0.5", "0x10", "auto"}},
		{Size, "no unit", []string{"500", "1.5"}},
		{Size, "decimal point", []string{"1.500GB", "2.000 MB"}},
		{Rate, "not bits", []string{"50Mb", "1 Gb/s"}},
		{Rate, "no unit", []string{"500"}},
		{Size, "octal", []string{"010000"}},
		{Size, "", []string{"0", "4096", "500B", "1.5GB", "0.500GB", "1.125GiB", "50gb", "500Gb", "10Gib", "50 MB/s", "none"}},
		{Duration, "not months", []string{"1M", "6 M", "1M2d"}},
		{Duration, "", []string{"1m", "90 Minutes", "500MS", "never"}},
	} {
		for _, text := range c.texts {
			if got := c.of(text); !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("the doubt of %q is %q, want %q", text, got, c.want)
			}
		}
	}
}
