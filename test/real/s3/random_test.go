//go:build real

package s3_test

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/minio"
)

// withKMS lets MinIO take SSE-KMS and SSE-S3.
const withKMS = "MINIO_KMS_SECRET_KEY=key:MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE="

// TestRandomCallsMatchMinIO plays one random sequence twice: straight to a bucket, and through the nodes to
// a folder of another. LAKECACHE_SEEDS=N plays more sequences.
func TestRandomCallsMatchMinIO(t *testing.T) {
	server := minio.Start(t)
	root := rootOf(t, server)
	seeds, _ := strconv.Atoi(os.Getenv("LAKECACHE_SEEDS"))
	for _, versioned := range []bool{false, true} {
		theirs, ours := fmt.Sprint("theirs-", versioned), fmt.Sprint("ours-", versioned)
		for _, bucket := range []string{theirs, ours} {
			if server.MakeBucket(t, bucket); versioned {
				root.must("PUT /"+bucket+"?versioning", "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
			}
		}
		cache := startCache(t, false, "lake=s3://"+ours+"/the root?writable&endpoint="+server.Endpoint)
		nodes := []side{cache.side("a"), cache.side("b")}
		for seed := range uint64(max(seeds, 1)) {
			direct, cached := &player{sides: []side{root}, bucket: theirs}, &player{sides: nodes, bucket: "lake"}
			direct.play(seed)
			cached.play(seed)
			// What each has left is read from MinIO itself.
			cached.sides, cached.bucket, cached.folder = direct.sides, ours, "the%20root/"+cached.folder
			direct.survey()
			cached.survey()
			for i, want := range direct.log {
				if cached.log[i] != want {
					t.Fatalf("seed %d, versioned %v, call %d:\nMinIO %.1500s\nnode  %.1500s", seed, versioned, i, want, cached.log[i])
				}
			}
			for _, status := range []string{"=> 200", "=> 206", "=> 304", "=> 404", "=> 412", "x-amz-meta-owner", "x-amz-checksum-sha256"} {
				if !strings.Contains(strings.Join(direct.log, ""), status) {
					t.Errorf("seed %d never saw %q", seed, status)
				}
			}
		}
	}
}

// A player makes random calls, and logs the answers without what must differ from one bucket to another.
type player struct {
	sides          []side // taken in turn
	bucket, folder string
	random         *rand.Rand
	log            []string

	ids      []string            // of versions and uploads, as they appeared
	versions map[string][]string // by key
	tags     map[string]string   // the last ETag seen, by key
}

var (
	randomKeys = []string{"a", "b+c d", "d/1", "d/é&<", "marked/"}
	anID       = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[\w-]{98,}`)
	aTime      = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	// These say which server answered, when, and in what form.
	ofTheServer = regexp.MustCompile(`^(date|server|vary|connection|strict-transport-security|x-(content-type|xss|ratelimit|minio).*|x-amz-(request-id|id-2|error-code))$`)
)

func pick[T any](p *player, choices ...T) T { return choices[p.random.IntN(len(choices))] }

// some returns each header one time in four.
func (p *player) some(headers ...string) []string {
	return slices.DeleteFunc(headers, func(string) bool { return p.random.IntN(4) > 0 })
}

func (p *player) play(seed uint64) {
	p.random, p.folder = rand.New(rand.NewPCG(seed, 13)), fmt.Sprint("seed", seed, "/")
	p.versions, p.tags = map[string][]string{}, map[string]string{}
	for range 300 {
		pick(p, p.put, p.put, p.put, p.read, p.read, p.read, p.read, p.read, p.copy, p.remove, p.tag, p.describe, p.list, p.upload)(pick(p, randomKeys...))
	}
}

func (p *player) survey() {
	for _, key := range randomKeys {
		p.call("GET", key, "", "", "X-Amz-Checksum-Mode: ENABLED")
		p.call("GET", key, "tagging", "")
	}
}

func (p *player) stored() []string {
	return p.some("Content-Type: "+pick(p, "text/csv", "application/x-directory"), "Content-Encoding: gzip, br", "Content-Language: fr",
		`Content-Disposition: attachment; filename="a b"`, "Cache-Control: no-cache", "Expires: Fri, 01 Jan 2100 00:00:00 GMT",
		"X-Amz-Meta-Owner: "+pick(p, "ann", "bob"), "X-Amz-Meta-Mtime: 1.5", "X-Amz-Storage-Class: REDUCED_REDUNDANCY", "X-Amz-Tagging: k=v")
}

// version returns a query that names one of the key's versions, now and then.
func (p *player) version(key string) string {
	if known := p.versions[key]; p.random.IntN(4) == 0 && len(known) > 0 {
		return "&versionId=" + pick(p, known...)
	}
	return ""
}

func (p *player) put(key string) {
	content := origintest.Bytes(pick[byte](p, 1, 2), pick(p, 0, 10, 10, 70_000, 1<<20+1))
	if strings.HasSuffix(key, "/") {
		content = nil
	}
	sum := sha256.Sum256(content)
	guards := p.some("X-Amz-Checksum-Sha256: "+base64.StdEncoding.EncodeToString(sum[:]), pick(p, "If-None-Match: *", `If-Match: "`+p.tags[key]+`"`))
	p.call("PUT", key, "", string(content), append(p.stored(), guards...)...)
}

func (p *player) read(key string) {
	query := p.version(key) + strings.Join(p.some(pick(p, "&partNumber=1", "&response-content-type=a/b&response-expires=never")), "")
	// Never both, since MinIO judges the range of an empty object before the condition.
	span := "Range: bytes=" + pick(p, "0-0", "3-", "5-69999", "1048570-1048579")
	condition := pick(p, "If-Match", "If-None-Match") + `: "` + pick(p, p.tags[key], p.tags[key], "other") + `"`
	headers := append(p.some("X-Amz-Checksum-Mode: ENABLED"), pick(p, "Accept: */*", span, condition))
	p.call(pick(p, "GET", "GET", "HEAD"), key, query, "", headers...)
}

func (p *player) copy(key string) {
	from := pick(p, randomKeys[:4]...)
	source := "X-Amz-Copy-Source: /" + p.bucket + "/" + p.folder + escape(from) + strings.Replace(p.version(from), "&", "?", 1)
	if !strings.HasSuffix(key, "/") {
		p.call("PUT", key, "", "", append(p.stored(), source, "X-Amz-Metadata-Directive: "+pick(p, "COPY", "REPLACE"))...)
	}
}

func (p *player) remove(key string) {
	if pick(p, true, false) {
		p.call("DELETE", key, p.version(key), "")
		return
	}
	var name strings.Builder
	_ = xml.EscapeText(&name, []byte(p.folder+key))
	document := "<Delete><Object><Key>" + name.String() + "</Key></Object></Delete>"
	sum := md5.Sum([]byte(document))
	p.call("POST", "", "delete", document, "Content-MD5: "+base64.StdEncoding.EncodeToString(sum[:]))
}

func (p *player) tag(key string) {
	if method := pick(p, "PUT", "PUT", "DELETE"); method == "PUT" {
		p.call(method, key, "tagging"+p.version(key), "<Tagging><TagSet><Tag><Key>team</Key><Value>a b</Value></Tag></TagSet></Tagging>")
	} else {
		p.call(method, key, "tagging"+p.version(key), "")
	}
}

func (p *player) describe(key string) {
	p.call("GET", key, pick(p, "tagging", "acl", "attributes")+p.version(key), "", "X-Amz-Object-Attributes: ETag,Checksum,ObjectParts,ObjectSize,StorageClass")
}

func (p *player) list(string) {
	p.call("GET", "", "prefix="+p.folder+pick(p, "", "d")+pick(p, "", "&list-type=2", "&list-type=2&fetch-owner=true", "&versions")+pick(p, "", "&delimiter=/"), "")
}

func (p *player) upload(key string) {
	if strings.HasSuffix(key, "/") {
		return
	}
	var begun struct {
		UploadID string `xml:"UploadId"`
	}
	_ = xml.Unmarshal(p.call("POST", key, "uploads", "", p.stored()...).body, &begun) // a failure is in the log
	upload := "uploadId=" + begun.UploadID
	tag := p.call("PUT", key, upload+"&partNumber=1", "the only part").header.Get("ETag")
	p.call("GET", "", "uploads&prefix="+p.folder+escape(key), "")
	if p.call("GET", key, upload, ""); pick(p, true, true, false) {
		p.call("POST", key, upload, "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>"+tag+"</ETag></Part></CompleteMultipartUpload>")
	} else {
		p.call("DELETE", key, upload, "")
	}
}

// call makes a request on a key, or on the bucket if that is empty.
func (p *player) call(method, key, query, body string, headers ...string) response {
	target := "/" + p.bucket
	if key != "" {
		target += "/" + p.folder + escape(key)
	}
	r := p.sides[len(p.log)/2%len(p.sides)].do(method+" "+target+"?"+strings.TrimPrefix(query, "&"), body, headers...)
	if id := r.header.Get("X-Amz-Version-Id"); id != "" && key != "" && r.status == 200 && !slices.Contains(p.versions[key], id) {
		p.versions[key] = append(p.versions[key], id)
	}
	if tag := r.header.Get("ETag"); tag != "" && r.status == 200 {
		p.tags[key] = strings.Trim(tag, `"`)
	}
	line := strings.ReplaceAll(fmt.Sprintf("%s %s?%s %q => %s", method, key, query, headers, r.essence()), "/"+p.bucket+"/", "/BUCKET/")
	p.log = append(p.log, anID.ReplaceAllStringFunc(line, func(id string) string {
		if !slices.Contains(p.ids, id) {
			p.ids = append(p.ids, id)
		}
		return fmt.Sprint("id", slices.Index(p.ids, id))
	}))
	return r
}

// essence is an error's status and code, or else the status, all of the headers, and the body.
func (r response) essence() string {
	if r.status >= 300 {
		return strings.SplitAfter(r.gist(), " \"")[0]
	}
	var document node
	isDocument := r.header.Get("Content-Type") == "application/xml" || r.header.Get("Content-Type") == "" || r.header.Get("ETag") == ""
	text := fmt.Sprint(r.status)
	for _, name := range slices.Sorted(maps.Keys(r.header)) {
		switch lower := strings.ToLower(name); {
		case ofTheServer.MatchString(lower), lower == "accept-ranges", lower == "last-modified":
		case isDocument && (lower == "content-length" || lower == "content-type" || lower == "location"):
		default:
			text += fmt.Sprint(" ", lower, r.header[name])
		}
	}
	if isDocument && xml.Unmarshal(r.body, &document) == nil {
		return text + " " + aTime.ReplaceAllString(document.String(), "TIME")
	}
	return fmt.Sprintf("%s %x", text, sha256.Sum256(r.body))
}

// A node is part of an XML document.
type node struct {
	XMLName  xml.Name
	Text     string `xml:",chardata"`
	Children []node `xml:",any"`
}

// String leaves out empty elements and the bucket's name, and orders siblings by name.
func (n node) String() string {
	slices.SortStableFunc(n.Children, func(a, b node) int { return strings.Compare(a.XMLName.Local, b.XMLName.Local) })
	content := n.Text
	for _, child := range n.Children {
		content += child.String()
	}
	if content == "" || slices.Contains([]string{"Name", "Bucket", "Location"}, n.XMLName.Local) {
		return ""
	}
	return n.XMLName.Local + "(" + content + ")"
}
