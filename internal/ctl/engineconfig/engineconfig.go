// Package engineconfig writes the settings that send a query engine's reads through the cache.
// cachectl prints them, the engine tests run with them, and the pages under docs/engines show them.
package engineconfig

import (
	"cmp"
	"embed"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/template"
	"unicode/utf16"

	"github.com/lakecache/lakecache/lake"
)

// Each folder is an engine, and each file in it the template of the engine's file of that name.
//
//go:embed templates
var templates embed.FS

// A Setup is the cache as one of the engine's machines sees it.
type Setup struct {
	// S3 and WebHDFS are the HOST:PORT of a node's --http and --webhdfs. An empty one is not used.
	S3, WebHDFS string
	TLS         bool
	// KeyID and Secret are a client key. Empty ones are printed as placeholders.
	KeyID, Secret string
	// Mounts are those that WebHDFS serves. Only the ones in HDFS count.
	Mounts lake.Mounts
	// ConfDir is the engine's folder of settings, where one file must name another. The default is "etc".
	ConfDir string
}

// A File is text to add to one of an engine's files.
type File struct {
	// Name is the file's base name, such as "hive.properties".
	Name, Text string
}

// Engines returns the names that [Files] knows.
func Engines() (names []string) {
	folders, _ := templates.ReadDir("templates") // it is embedded
	for _, folder := range folders {
		names = append(names, folder.Name())
	}
	return names
}

// Files returns an engine's settings, in the order of their files' names.
func Files(engine string, s Setup) ([]File, error) {
	if !slices.Contains(Engines(), engine) {
		return nil, fmt.Errorf("unknown engine %q (known: %s)", engine, strings.Join(Engines(), ", "))
	}
	s.KeyID, s.Secret, s.ConfDir = cmp.Or(s.KeyID, "MY_KEY_ID"), cmp.Or(s.Secret, "MY_KEY_SECRET"), cmp.Or(s.ConfDir, "etc")
	hadoop, err := s.hadoopSettings()
	if err != nil {
		return nil, err
	}
	data := struct {
		Setup
		Hadoop map[string]string
	}{s, hadoop}
	set, err := template.New("").Funcs(template.FuncMap{
		"property": escapeProperty,
		"sql":      strings.NewReplacer("'", "''").Replace,
	}).ParseFS(templates, path.Join("templates", engine, "*"))
	if err != nil {
		return nil, err
	}
	var files []File
	for _, t := range set.Templates() {
		if path.Ext(t.Name()) == "" { // a part that files share
			continue
		}
		var out strings.Builder
		if err := t.Execute(&out, data); err != nil {
			return nil, err
		}
		if text := strings.TrimSpace(out.String()); text != "" {
			files = append(files, File{t.Name(), text + "\n"})
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("without its plug-in, %s can't reach this cache: trino and spark can use WebHDFS with an hdfs:// mount, and all but spark the S3 API", engine)
	}
	slices.SortFunc(files, func(a, b File) int { return cmp.Compare(a.Name, b.Name) })
	return files, nil
}

// escapeProperty writes a key or a value for a Java properties file.
func escapeProperty(s string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		switch {
		case unit < ' ' || unit > '~':
			fmt.Fprintf(&out, `\u%04x`, unit)
		case strings.ContainsRune(`\ =:`, rune(unit)):
			out.WriteString(`\` + string(rune(unit)))
		default:
			out.WriteRune(rune(unit))
		}
	}
	return out.String()
}
