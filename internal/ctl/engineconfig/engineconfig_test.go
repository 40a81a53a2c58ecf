package engineconfig_test

import (
	"encoding/xml"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/lake"
)

func setup(t *testing.T, specs ...string) engineconfig.Setup {
	var list []lake.Mount
	for _, spec := range specs {
		m, err := lake.ParseMount(spec)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, m)
	}
	mounts, err := lake.NewMounts(list...)
	if err != nil {
		t.Fatal(err)
	}
	return engineconfig.Setup{S3: "127.0.0.1:7070", WebHDFS: "127.0.0.1:7074", Mounts: mounts}
}

func files(t *testing.T, engine string, s engineconfig.Setup) map[string]string {
	t.Helper()
	list, err := engineconfig.Files(engine, s)
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, f := range list {
		texts[f.Name] = f.Text
	}
	return texts
}

func TestThePagesShowTheSettings(t *testing.T) {
	for _, engine := range engineconfig.Engines() {
		page, err := os.ReadFile("../../../docs/engines/" + engine + ".md")
		if err != nil {
			t.Fatal(err)
		}
		texts := files(t, engine, setup(t, "warehouse=hdfs://namenode:8020/warehouse"))
		if plugin := engineconfig.PluginFiles(engine, engineconfig.Plugin{Node: "http://127.0.0.1:7070", Router: "http://router:7080"}); len(plugin) > 0 {
			texts["plug-in's "+plugin[0].Name] = plugin[0].Text
		}
		for name, text := range texts {
			if !strings.Contains(string(page), "\n"+text+"```\n") {
				t.Errorf("docs/engines/%s.md has no block with this %s:\n%s", engine, name, text)
			}
		}
	}
}

func TestMountTables(t *testing.T) {
	s := setup(t, "a=hdfs://nn:8020/a <&> b", "inner=hdfs://nn:8020/a <&> b/c", "all=hdfs://service", "bucket=s3://bucket")
	s.TLS = true
	var site struct {
		Properties []struct {
			Name  string `xml:"name"`
			Value string `xml:"value"`
		} `xml:"property"`
	}
	if err := xml.Unmarshal([]byte(files(t, "trino", s)["lakecache-site.xml"]), &site); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, p := range site.Properties {
		if name, ok := strings.CutPrefix(p.Name, "fs.viewfs.mounttable."); ok {
			got[name] = p.Value
		}
	}
	want := map[string]string{
		"nn.link./a <&> b":     "swebhdfs://127.0.0.1:7074/a",
		"nn.linkFallback":      "hdfs://nn:8020/",
		"service.linkFallback": "swebhdfs://127.0.0.1:7074/all",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTextStaysText(t *testing.T) {
	s := setup(t, "a=hdfs://nn/my day=é")
	s.Secret = "it's\\\nx"
	for _, c := range []struct{ engine, file, want string }{
		{"duckdb", "init.sql", "SECRET 'it''s\\\nx'"},
		{"trino", "hive.properties", `s3.aws-secret-key=it's\\\u000ax` + "\n"},
		{"presto", "hive.properties", `s3.aws-secret-key=it's\\\u000ax` + "\n"},
		{"spark", "spark-defaults.conf", `link./my\ day\=\u00e9 webhdfs://`},
	} {
		if text := files(t, c.engine, s)[c.file]; !strings.Contains(text, c.want) {
			t.Errorf("%s: want %s in\n%s", c.engine, c.want, text)
		}
	}
}

func TestWithoutWebHDFS(t *testing.T) {
	s := setup(t, "a=hdfs://nn/a")
	s.WebHDFS = ""
	for name, text := range files(t, "trino", s) {
		if strings.Contains(name+text, "site.xml") {
			t.Errorf("%s has Hadoop's settings:\n%s", name, text)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		engine string
		setup  engineconfig.Setup
		want   string
	}{
		{"flink", setup(t), "known: duckdb, presto, spark, trino"},
		{"spark", setup(t, "a=s3://a"), "hdfs:// mount"},
		{"spark", setup(t, "a=hdfs:///a"), "names no namenode"},
		{"trino", setup(t, "a=hdfs://nn:1/a", "b=hdfs://nn:2/b"), "differ only in their ports"},
	} {
		if _, err := engineconfig.Files(c.engine, c.setup); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.engine, err, c.want)
		}
	}
}
