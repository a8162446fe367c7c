import com.azure.core.credential.TokenRequestContext;
import com.azure.identity.DefaultAzureCredentialBuilder;

/** Prints a token from DefaultAzureCredential. */
public final class GetToken {
  private GetToken() {}

  /** Takes a scope, and perhaps a tenant. */
  public static void main(String[] args) {
    DefaultAzureCredentialBuilder builder =
        new DefaultAzureCredentialBuilder().disableInstanceDiscovery();
    TokenRequestContext request = new TokenRequestContext().addScopes(args[0]);
    if (args.length > 1) {
      builder.additionallyAllowedTenants(args[1]);
      request.setTenantId(args[1]);
    }
    System.out.println(builder.build().getTokenSync(request).getToken());
    // The SDK's threads would keep the process alive for another minute.
    System.exit(0);
  }
}
