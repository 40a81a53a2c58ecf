package azure

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

// A secret is what a connection string says. Without a key or a signature it is none.
type secret struct{ account, key, signature, endpoint string }

// connect makes the client of a mount's container. It asks no server.
func connect(m *lake.Mount, client remote.Client) (*container.Client, error) {
	_, authority, _ := m.Root()
	name, host, _ := strings.Cut(authority, "@")
	account, domain, _ := strings.Cut(host, ".")
	if name == "" || account == "" || domain == "" || strings.ContainsAny(authority, "*%") {
		return nil, errors.New("the URI must name a container and its account, as in abfss://container@account.dfs.core.windows.net/folder")
	}
	s, err := findSecret(m.Credentials, account)
	if err != nil {
		return nil, err
	}
	endpoint, err := remote.ParseEndpoint(cmp.Or(m.Endpoint, s.endpoint, "https://"+strings.Replace(host, ".dfs.", ".blob.", 1)))
	if err != nil {
		return nil, err
	}
	address := endpoint.JoinPath(name).String()
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: client, Retry: policy.RetryOptions{MaxRetries: -1}}}

	switch {
	case m.Credentials == remote.NoCredentials:
		return container.NewClientWithNoCredential(address, options)
	case s.key != "":
		key, err := container.NewSharedKeyCredential(account, s.key)
		if err != nil {
			return nil, errors.New("the account key is not in base64")
		}
		return container.NewClientWithSharedKeyCredential(address, key, options)
	case s.signature != "":
		return container.NewClientWithNoCredential(address+"?"+strings.TrimPrefix(s.signature, "?"), options)
	}
	identity, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: client}})
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, identity, options)
}

// findSecret looks in the mount's file, or else in the variables of Azure's own tools. It takes no
// secret that is said to be another account's.
func findSecret(file, account string) (secret, error) {
	switch file {
	case remote.NoCredentials:
		return secret{}, nil
	case "":
		for _, s := range []secret{
			parseConnectionString(os.Getenv("AZURE_STORAGE_CONNECTION_STRING")),
			{account: os.Getenv("AZURE_STORAGE_ACCOUNT"), key: os.Getenv("AZURE_STORAGE_KEY"), signature: os.Getenv("AZURE_STORAGE_SAS_TOKEN")},
		} {
			if s.isFor(account) {
				return s, nil
			}
		}
		return secret{}, nil
	}
	text, err := remote.ReadCredentials(file)
	if err != nil {
		return secret{}, err
	}
	s := parseConnectionString(text)
	if !s.isFor(account) {
		return secret{}, fmt.Errorf("%s must hold a connection string for the account %s, with an AccountKey or a SharedAccessSignature", file, account)
	}
	return s, nil
}

func (s secret) isFor(account string) bool {
	if s.account == "" && s.endpoint != "" { // as the portal gives a signature
		return s.signature != "" && strings.Contains(strings.ToLower(s.endpoint), "//"+account+".")
	}
	return s.key+s.signature != "" && (s.account == "" || strings.EqualFold(s.account, account))
}

// parseConnectionString stands in for the SDK's, which doesn't tell whose account a string is.
func parseConnectionString(text string) secret {
	fields := map[string]string{}
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == '\n' }) {
		name, v, _ := strings.Cut(field, "=")
		fields[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(v)
	}
	return secret{fields["accountname"], fields["accountkey"], fields["sharedaccesssignature"], fields["blobendpoint"]}
}
