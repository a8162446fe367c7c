// Prints a token, getting it as pulumi-azure-native did before 2.69.
//
// Usage: adal msi RESOURCE [CLIENT_ID]
//
//	adal cli RESOURCE
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/Azure/go-autorest/autorest/adal"
	"github.com/Azure/go-autorest/autorest/azure/cli"
)

func main() {
	var token adal.Token
	var err error
	if os.Args[1] == "cli" {
		token, err = fromAz(os.Args[2])
	} else {
		token, err = fromEndpoint(os.Args[2], os.Args[3:])
	}
	if err == nil && token.IsExpired() {
		err = fmt.Errorf("the token expired at %v", token.Expires())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(token.OAuthToken())
}

func fromEndpoint(resource string, clientID []string) (adal.Token, error) {
	endpoint := os.Getenv("ARM_MSI_ENDPOINT")
	// Given no endpoint, ADAL would go to the real metadata address.
	if endpoint == "" {
		return adal.Token{}, errors.New("ARM_MSI_ENDPOINT is not set")
	}
	var source *adal.ServicePrincipalToken
	var err error
	if len(clientID) == 0 {
		source, err = adal.NewServicePrincipalTokenFromMSI(endpoint, resource)
	} else {
		source, err = adal.NewServicePrincipalTokenFromMSIWithUserAssignedID(endpoint, resource, clientID[0])
	}
	if err != nil {
		return adal.Token{}, err
	}
	err = source.Refresh()
	return source.Token(), err
}

func fromAz(resource string) (adal.Token, error) {
	az := exec.Command("az", "account", "get-access-token", "--resource", resource, "-o=json")
	az.Stderr = os.Stderr
	printed, err := az.Output()
	if err != nil {
		return adal.Token{}, err
	}
	var token cli.Token
	if err := json.Unmarshal(printed, &token); err != nil {
		return adal.Token{}, err
	}
	return token.ToADALToken()
}
