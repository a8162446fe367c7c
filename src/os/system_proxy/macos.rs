use system_configuration::core_foundation::array::CFArray;
use system_configuration::core_foundation::base::{CFType, TCFType};
use system_configuration::core_foundation::number::CFNumber;
use system_configuration::core_foundation::string::CFString;
use system_configuration::dynamic_store::SCDynamicStoreBuilder;

/// The hosts that bypass the proxy for `http` URLs, if there is one.
pub(crate) fn exceptions() -> Option<Vec<String>> {
    let settings = SCDynamicStoreBuilder::new("azbroker")
        .build()?
        .get_proxies()?;
    let find = |name: &str| settings.find(CFString::new(name));
    let is_on = find("HTTPEnable")?.downcast::<CFNumber>()?.to_i32()? != 0;
    let list = find("ExceptionsList").and_then(|list| list.downcast::<CFArray>());
    let hosts = list.iter().flat_map(CFArray::iter).filter_map(|item| {
        // SAFETY: the settings are a property list, whose arrays hold only Core Foundation objects.
        unsafe { CFType::wrap_under_get_rule(*item) }.downcast::<CFString>()
    });
    is_on.then(|| hosts.map(|host| host.to_string()).collect())
}
