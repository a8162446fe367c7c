// Prints a managed-identity token, asking as pulumi-azure-native did before 2.69.
//
// Usage: adal RESOURCE [CLIENT_ID]
package main

import (
	"fmt"
	"os"

	"github.com/Azure/go-autorest/autorest/adal"
)

func main() {
	token, err := fetch(os.Getenv("ARM_MSI_ENDPOINT"), os.Args[1], os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(token)
}

func fetch(endpoint, resource string, clientID []string) (string, error) {
	// Given no endpoint, ADAL would go to the real metadata address.
	if endpoint == "" {
		return "", fmt.Errorf("ARM_MSI_ENDPOINT is not set")
	}
	var token *adal.ServicePrincipalToken
	var err error
	if len(clientID) == 0 {
		token, err = adal.NewServicePrincipalTokenFromMSI(endpoint, resource)
	} else {
		token, err = adal.NewServicePrincipalTokenFromMSIWithUserAssignedID(endpoint, resource, clientID[0])
	}
	if err != nil {
		return "", err
	}
	if err := token.Refresh(); err != nil {
		return "", err
	}
	return token.OAuthToken(), nil
}
