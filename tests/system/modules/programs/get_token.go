// Prints a token from DefaultAzureCredential. Usage: get_token SCOPE [TENANT]
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

func main() {
	options := azidentity.DefaultAzureCredentialOptions{DisableInstanceDiscovery: true}
	request := policy.TokenRequestOptions{Scopes: os.Args[1:2]}
	if len(os.Args) > 2 {
		options.AdditionallyAllowedTenants = os.Args[2:3]
		request.TenantID = os.Args[2]
	}
	credential, err := azidentity.NewDefaultAzureCredential(&options)
	if err != nil {
		log.Fatal(err)
	}
	token, err := credential.GetToken(context.Background(), request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(token.Token)
}
