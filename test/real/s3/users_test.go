//go:build real

package s3_test

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

func policy(actions, resource string) string {
	return fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": [%s], "Resource": ["arn:aws:s3:::%s"]}]}`, actions, resource)
}

// seal encrypts a short body as MinIO's admin API wants secrets: one last fragment of AES-GCM, under a
// key made from the administrator's secret.
func seal(t *testing.T, text string) string {
	const pbkdf2AESGCM, lastFragment = 2, 0x80
	salt, nonce := make([]byte, 32), make([]byte, 12)
	key, err := pbkdf2.Key(sha256.New, minio.SecretKey, salt, 8192, 32)
	must(t, err)
	block, err := aes.NewCipher(key)
	must(t, err)
	gcm, err := cipher.NewGCM(block)
	must(t, err)
	associated := gcm.Seal([]byte{lastFragment}, nonce, nil, nil)
	nonce[8] = 1 // the fragment's number
	return string(slices.Concat(salt, []byte{pbkdf2AESGCM}, nonce[:8], gcm.Seal(nil, nonce, []byte(text), associated)))
}

// setUser makes or changes a user of the MinIO that s administers.
func (s side) setUser(name, secret, allowed string) {
	s.t.Helper()
	const admin = "PUT /minio/admin/v3/"
	s.must(admin+"add-user?accessKey="+name, seal(s.t, fmt.Sprintf(`{"secretKey": %q, "status": "enabled"}`, secret)))
	s.must(admin+"add-canned-policy?name="+name, allowed)
	s.must(admin+"set-user-or-group-policy?isGroup=false&policyName="+name+"&userOrGroup="+name, "")
}

func (s side) want(status int, body, line string, headers ...string) response {
	s.t.Helper()
	r := s.do(line, "", headers...)
	if r.status != status || !strings.Contains(string(r.body), body) {
		s.t.Errorf("%s as %s: got %d %.300q, want %d with %.100q", line, s.id, r.status, r.body, status, body)
	}
	return r
}

func TestAuthorizeAtOrigin(t *testing.T) {
	server := minio.Start(t)
	root, meter, bucket := rootOf(t, server), server.NewMeter(t), server.MakeBucket(t, "lake")
	figures := string(origintest.Bytes(1, 2<<20))
	for key, content := range map[string]string{"sales/a b": figures, "sales/open": "open", "hr/pay": "pay"} {
		must(t, bucket.Put(key, []byte(content)))
	}
	root.setUser("ann", "secret-of-ann", policy(`"s3:GetObject", "s3:PutObject", "s3:DeleteObject"`, "lake/sales/*"))
	root.setUser("bob", "secret-of-bob", policy(`"s3:GetObject"`, "lake/hr/*"))
	cache := startCache(t, false, "lake="+bucket.URI(meter.Endpoint)+"&writable&authorize=origin")
	as := func(id, secret string) side { return side{t: t, endpoint: cache.endpoint, id: id, secret: secret} }
	ann, bob := as("ann", "secret-of-ann"), as("bob", "secret-of-bob")

	const sales = "GET /lake/sales/a%20b"
	ann.want(200, figures, sales)
	bob.want(200, "pay", "GET /lake/hr/pay")
	cluster.Eventually(t, "a read that costs the origin no bytes", func() bool {
		before := meter.ObjectBytes()
		ann.want(200, figures, sales)
		ann.want(206, figures[5:10], sales, "Range: bytes=5-9")
		return meter.ObjectBytes() == before
	})
	for _, headers := range [][]string{nil, {"If-None-Match: *"}, {"If-Modified-Since: Fri, 01 Jan 2100 00:00:00 GMT"}, {"Range: bytes=0-0"}} {
		bob.want(403, "AccessDenied", sales, headers...)
	}
	ann.want(403, "AccessDenied", "GET /lake/hr/pay")
	ann.want(403, "AccessDenied", "GET /lake?list-type=2")
	ann.want(404, "NoSuchKey", "GET /lake/sales/none")
	bob.want(403, "AccessDenied", "DELETE /lake/sales/open")
	as("ann", "a-wrong-secret").want(403, "SignatureDoesNotMatch", sales)
	as(keyID, keySecret).want(403, "InvalidAccessKeyId", sales)
	as(minio.AccessKey, minio.SecretKey).want(200, "hr/pay", "GET /lake?list-type=2")

	t.Log("a presigned URL, and an SDK's upload")
	client := minio.NewClient(cache.endpoint, ann.id, ann.secret)
	signed, err := s3.NewPresignClient(client).PresignGetObject(t.Context(), &s3.GetObjectInput{Bucket: aws.String("lake"), Key: aws.String("sales/open")})
	must(t, err)
	for url, status := range map[string]int{signed.URL: 200, cache.endpoint + "/lake/sales/open": 403} {
		resp, err := http.Get(url)
		must(t, err)
		if resp.Body.Close(); resp.StatusCode != status {
			t.Errorf("%s gets %s", url, resp.Status)
		}
	}
	_, err = client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: aws.String("lake"), Key: aws.String("sales/new"), Body: strings.NewReader(figures + figures)})
	must(t, err)
	ann.want(200, figures+figures, "GET /lake/sales/new")
	must(t, bucket.Put("sales/new", []byte("changed behind the cache")))
	ann.want(200, "changed behind the cache", "GET /lake/sales/new")

	t.Log("temporary credentials, narrowed by a session policy")
	role, err := sts.New(sts.Options{
		BaseEndpoint: &server.Endpoint, Region: minio.Region, Credentials: credentials.NewStaticCredentialsProvider(ann.id, ann.secret, ""),
	}).AssumeRole(t.Context(), &sts.AssumeRoleInput{
		RoleArn: aws.String(anyRole), RoleSessionName: aws.String("test"), Policy: aws.String(policy(`"s3:GetObject"`, "lake/sales/open")),
	})
	must(t, err)
	session, token := as(*role.Credentials.AccessKeyId, *role.Credentials.SecretAccessKey), "X-Amz-Security-Token: "+*role.Credentials.SessionToken
	session.want(200, "open", "GET /lake/sales/open", token)
	session.want(403, "AccessDenied", sales, token)

	t.Log("a right that is taken away is gone at the next request")
	root.setUser("ann", ann.secret, policy(`"s3:GetObject"`, "lake/none"))
	ann.want(403, "AccessDenied", sales)
}

// anyRole will do for MinIO, which gives a session its user's rights.
const anyRole = "arn:aws:iam::123456789012:role/reader"

func TestMountsOwnCredentials(t *testing.T) {
	minio.Setenv(t)
	server := minio.Start(t)
	root, bucket := rootOf(t, server), server.MakeBucket(t, "lake")
	must(t, bucket.Put("sales/file", []byte("figures")))
	must(t, bucket.Put("hr/file", []byte("pay")))
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	rotate := func(secret string) {
		root.setUser("ann", secret, policy(`"s3:GetObject"`, "lake/sales/*"))
		must(t, os.WriteFile(file, []byte("[ann]\naws_access_key_id = ann\naws_secret_access_key = "+secret+"\n"), 0o600))
	}
	rotate("the-first-secret")

	for _, options := range []string{"&profile=ann", "&profile=ann&role_arn=" + anyRole} {
		o := openOrigin(t, bucket.URI(server.Endpoint)+options)
		for _, secret := range []string{"the-second-secret", "the-third-and-last-secret"} {
			_, allowed := o.Stat(t.Context(), "sales/file")
			if _, denied := o.Stat(t.Context(), "hr/file"); allowed != nil || !errors.Is(denied, lake.ErrDenied) {
				t.Errorf("%s: got %v and %v", options, allowed, denied)
			}
			rotate(secret)
		}
	}
}

// The client signs for a name that it never looks up, as it must for Amazon with authorize=origin.
func TestNodeAsTheClientsProxy(t *testing.T) {
	const domain = "store.test"
	server := minio.Start(t, "MINIO_DOMAIN="+domain)
	bucket := server.MakeBucket(t, "lake")
	for authority, key := range map[string][2]string{"keys": {keyID, keySecret}, "origin": {minio.AccessKey, minio.SecretKey}} {
		cache := newCache(t, false, "lake="+bucket.URI(server.Endpoint)+"&writable&authorize="+authority)
		proxy := cache.URL(cache.AddNode("a", "--s3-domain", domain).HTTP, "")
		session{t: t}.run("python", "testdata/clients.py", "boto3_by_proxy", proxy, "http://"+domain, key[0], key[1])
		if cache.Totals().GetOriginFetchedBytes() == 0 {
			t.Errorf("with authorize=%s, nothing was read through the cache", authority)
		}
	}
}
