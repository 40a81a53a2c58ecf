package engineconfig_test

import (
	"strings"
	"testing"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
)

func TestSparksPluginTakesEverySpellingOfTheMounts(t *testing.T) {
	mounts := setup(t, "a=wasbs://box@acme.blob.core.windows.net", "g=gs://bucket", "w=swebhdfs://knox:8443").Mounts
	text := engineconfig.PluginFiles("spark", engineconfig.Plugin{Mounts: mounts})[0].Text
	for _, scheme := range []string{"abfs", "abfss", "wasbs", "wasb", "gs", "gs.lakecache", "swebhdfs"} {
		if !strings.Contains(text, "spark.hadoop.fs."+scheme+".impl ") {
			t.Errorf("no setting for %s in:\n%s", scheme, text)
		}
	}
}
