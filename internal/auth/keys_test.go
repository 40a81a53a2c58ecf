package auth_test

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
)

const (
	salesSecret = "hush-sales/+="
	keysFile    = `keys:
  - id: sales
    secret: hush-sales/+=
    read: [lake/sales, lake/HR.db/People]
    write: [scratch/sales/out]
  - id: etl
    secret: 0012
    read: ["*"]
    set_scope: true
`
)

func guardWith(t testing.TB, keys string) *auth.Guard {
	t.Helper()
	guard := auth.NewGuard(nil)
	setKeys(t, guard, keys)
	return guard
}

func setKeys(t testing.TB, guard *auth.Guard, text string) {
	t.Helper()
	keys, err := auth.ParseKeys("keys.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	guard.SetKeys(keys)
}

func bearer(t testing.TB, guard *auth.Guard, token string) *auth.Caller {
	t.Helper()
	caller, err := guard.Bearer("Bearer " + token)
	if err != nil {
		t.Fatal(err)
	}
	return caller
}

func TestRightsGoByWholeSegments(t *testing.T) {
	sales := bearer(t, guardWith(t, keysFile), salesSecret)
	for _, c := range []struct {
		path             lake.Path
		read, write, see bool
	}{
		{"lake/sales", true, false, true},
		{"lake/sales/orders/part-0", true, false, true},
		{"lake/sales_pii", false, false, false},
		{"lake/sales_pii/part-0", false, false, false},
		{"lake/sale", false, false, false},
		{"lake/Sales", false, false, false},
		{"lake", false, false, true},
		{"lake2/sales", false, false, false},
		{"scratch/sales", false, false, true},
		{"scratch/sales/out/part-0", false, true, false},
		{"", false, false, true},
	} {
		read, write, see := sales.May(auth.Read, c.path), sales.May(auth.Write, c.path), sales.MaySee(c.path)
		if read != c.read || write != c.write || see != c.see {
			t.Errorf("%q: read, write, see = %t, %t, %t; want %t, %t, %t", c.path, read, write, see, c.read, c.write, c.see)
		}
		if err := sales.Check(auth.Read, c.path); errors.Is(err, lake.ErrDenied) == c.read {
			t.Errorf("%q: Check = %v", c.path, err)
		}
	}
}

func TestScopeFigures(t *testing.T) {
	guard := guardWith(t, keysFile)
	sales, etl := bearer(t, guard, salesSecret), bearer(t, guard, "etl:0012")
	for scope, want := range map[lake.Scope]bool{
		"lake/sales": true, "lake/sales/orders/day=1": true, "lake/hr/people": true,
		"": false, "lake": false, "lake/hr": false, "lake/hr/pay": false, "lake/sales_pii/cards": false, "scratch/sales/out": false,
	} {
		if sales.MaySeeScope(scope) != want || !etl.MaySeeScope(scope) {
			t.Errorf("%q: sales sees it: %t, want %t; etl: %t", scope, sales.MaySeeScope(scope), want, etl.MaySeeScope(scope))
		}
	}
	if sales.MaySetScope || !etl.MaySetScope {
		t.Errorf("may set a scope: sales %t, etl %t", sales.MaySetScope, etl.MaySetScope)
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	const clean = "keys:\n- id: a\n  secret: hush\n  read: [lake/sales]\n"
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	for name, text := range map[string]string{
		"CRLF and BOM":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"JSON":             `{"keys": [{"id": "a", "secret": "hush", "read": ["lake/sales"], "write": null}]}`,
		"capitals":         "Keys:\n- ID: a\n  Secret: hush\n  Read: [lake/sales]\n  Set-Scope: no",
		"one prefix":       "keys:\n- id: a\n  secret: hush\n  read: /lake/sales/\n  write:\n",
		"trailing star":    "keys:\n- id: a\n  secret: hush\n  read: [lake/sales/*]\n",
		"block secret":     "keys:\n- id: a\n  secret: |\n    hush\n  read: [lake/sales]\n",
		"alias":            "keys:\n- {id: b, secret: other, read: &r [lake/sales]}\n- {id: a, secret: hush, read: *r}\n",
		"several and null": "# keys\n---\nkeys: []\n---\n" + clean + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			a := bearer(t, guardWith(t, text), "a:hush")
			if got := a.Prefixes(auth.Read); len(got) != 1 || got[0] != "lake/sales" || len(a.Prefixes(auth.Write)) > 0 || a.MaySetScope {
				t.Errorf("got %+v", a)
			}
		})
	}
}

func TestBadKeysNameTheLineAndHideTheSecret(t *testing.T) {
	const start = "keys:\n- id: a\n  secret: hush\n"
	for text, want := range map[string]string{
		"":                                      `no "keys:" list`,
		"keys:\n":                               `:1: expected only "keys:"`,
		"hush":                                  ":1: expected fields",
		"keys:\n- hush\n":                       ":2: expected fields",
		"keys:\n- id: a\n":                      ":2: key a has no secret",
		"keys:\n- secret: hush\n":               ":2: a key needs an id",
		"keys:\n- {id: 'a:hush', secret: x}":    ":2: a key needs an id",
		"keys:\n- {id: cluster, secret: hush}":  ":2: the id \"cluster\" is kept",
		"keys:\n- {id: a, secret:hush}\n":       ":2: unknown field",
		"keys:\n- id: a\n  secret: *hush\n":     ":3: not valid YAML",
		"keys:\n- id: a\n  secret: [hush]\n":    ":3: expected one piece of text",
		start + "- {id: a, secret: hush2}\n":    ":4: key a is given twice",
		start + "  id: b\n":                     ":4: this field is given twice",
		start + "  raed: [lake]\n":              ":4: unknown field (known: id,",
		start + "  warm: [lake]\n":              "may warm only what it may read",
		start + "  read: [*]\n":                 `:4: not valid YAML`,
		start + "  read: ['']\n":                `:4: a prefix is`,
		start + "  read: [lake/sales*]\n":       ":4: a prefix is",
		start + "  read: [lake/a/../b]\n":       ":4: a prefix is",
		start + "  read: ['s3://lake/sales']\n": ":4: a prefix is",
		start + "  read: lake/a, lake/b\n":      ":4: a prefix is",
		start + "  set_scope: hush\n":           ":4: set_scope is true or false",
		start + strings.Repeat("#", 4<<20):      "over the limit of 4 MiB",
	} {
		_, err := auth.ParseKeys("keys.yaml", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "keys.yaml:") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseKeys(f *testing.F) {
	f.Add(keysFile)
	f.Add("keys: &a [{id: a, secret: b, read: *a}]")
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := auth.ParseKeys("keys.yaml", []byte(text))
		if err != nil {
			return
		}
		guard := auth.NewGuard(nil)
		guard.SetKeys(keys)
		for _, header := range []string{"", "Bearer", "Bearer "} {
			if caller, err := guard.Bearer(header); err == nil {
				t.Fatalf("%q passes as %s", header, caller.Name)
			}
		}
	})
}
