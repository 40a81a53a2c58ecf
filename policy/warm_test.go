package policy

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestKeepWarm(t *testing.T) {
	p := mustParse(t, `default: skip
rules:
  - {scope: lake/sales, newest_partitions: 3}
  - {scope: lake/sales/orders, keep_warm: true, location: "s3://b/sales/orders/", warm_rate: 50 MB/s}
  - {scope: lake/hr/pay, keep_warm: yes, location: lake/hr.db/pay, max_partition_age: 2d}
  - {scope: lake/hr/old, keep_warm: false, location: lake/hr.db/old}
`)
	want := []KeepWarm{
		{Location: "s3://b/sales/orders", BytesPerSecond: 50e6, NewestPartitions: 3, Scope: "lake/sales/orders", Line: 4},
		{Location: "lake/hr.db/pay", MaxPartitionAge: 2 * day, Scope: "lake/hr/pay", Line: 5},
	}
	if got := p.KeepWarm(); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	if !NewFilter(p, 1<<30, 1<<20).Admit("lake/sales/orders", time.Now()) {
		t.Error("a table that is kept warm isn't admitted")
	}
}

func TestKeepWarmRefusesAFileOfMetadata(t *testing.T) {
	_, err := Parse("p", []byte("rules: [{scope: lake/s/t, keep_warm: true, location: 's3://b/s/t/metadata/v3.metadata.json'}]"))
	if err == nil || !strings.Contains(err.Error(), `write "s3://b/s/t"`) {
		t.Errorf("got %v", err)
	}
}
