package kerberos

import (
	"strings"
	"testing"
)

func TestSpellings(t *testing.T) {
	dns := map[string][]string{"NN1": {"NN1.Example.COM."}, "10.0.0.1": {"nn1.example.com."}, "nn1.example.com": {"nn1.example.com."}}
	for _, c := range [][3]string{
		{"nn/_HOST@HADOOP.COM", "NN1", "nn/nn1@HADOOP.COM nn/nn1.example.com@HADOOP.COM"},
		{"nn/_HOST", "10.0.0.1", "nn/10.0.0.1 nn/nn1.example.com"},
		{"nn/_HOST@R", "nn1.example.com", "nn/nn1.example.com@R"},
		{"nn/Fixed@R", "NN1", "nn/Fixed@R"},
		{"nn/_HOSTILE@R", "NN1", "nn/_HOSTILE@R"},
		{"hdfs@R", "NN1", "hdfs@R"},
	} {
		if got := strings.Join(spellings(c[0], c[1], func(host string) []string { return dns[host] }), " "); got != c[2] {
			t.Errorf("%s on %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
