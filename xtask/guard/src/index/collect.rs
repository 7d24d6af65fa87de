//! Adds one file's declarations to the index.

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{FnArg, ReturnType, Signature, Type};

use super::{Field, Function, Index};
use crate::syntax::{self, core_of, last_name, words};

impl Index {
    /// Adds a file, under a number that is its alone.
    pub(crate) fn add(&mut self, file: usize, tree: &syn::File) {
        self.drained.extend(syntax::drained_fields(tree));
        Collector { index: self, file, owner: None }.visit_file(tree);
    }
}

struct Collector<'a> {
    index: &'a mut Index,
    file: usize,
    /// The type or trait whose items are being visited.
    owner: Option<String>,
}

impl Collector<'_> {
    fn declare(&mut self, signature: &Signature, owner: Option<String>) {
        let output = match &signature.output {
            ReturnType::Default => Some(Vec::new()),
            ReturnType::Type(_, ty) if is_chosen_by_caller(ty, signature) => None,
            ReturnType::Type(_, ty) => Some(words(ty.to_token_stream())),
        };
        self.index.functions.entry(signature.ident.to_string()).or_default().push(Function {
            file: self.file,
            owner,
            is_method: matches!(signature.inputs.first(), Some(FnArg::Receiver(_))),
            inputs: signature.inputs.len(),
            is_async: signature.asyncness.is_some(),
            output,
        });
    }

    fn within(&mut self, owner: String, visit: impl FnOnce(&mut Self)) {
        let outer = self.owner.replace(owner);
        visit(self);
        self.owner = outer;
    }
}

/// Whether `ty` is `T`, `T::Output`, `Self::Output` or `<T as Trait>::Output`.
fn is_chosen_by_caller(ty: &Type, signature: &Signature) -> bool {
    let Type::Path(ty) = ty else { return matches!(ty, Type::Macro(_)) };
    let Some(first) = ty.path.segments.first() else { return false };
    ty.qself.is_some()
        || first.ident == "Self" && ty.path.segments.len() > 1
        || signature.generics.type_params().any(|parameter| parameter.ident == first.ident)
}

impl Visit<'_> for Collector<'_> {
    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.declare(&function.sig, None);
        visit::visit_item_fn(self, function);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.declare(&function.sig, self.owner.clone());
        visit::visit_impl_item_fn(self, function);
    }

    fn visit_trait_item_fn(&mut self, function: &syn::TraitItemFn) {
        self.declare(&function.sig, self.owner.clone());
        visit::visit_trait_item_fn(self, function);
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        let owner = core_of(&item.self_ty).map(last_name).unwrap_or_default();
        self.within(owner, |this| visit::visit_item_impl(this, item));
    }

    fn visit_item_trait(&mut self, item: &syn::ItemTrait) {
        self.within(item.ident.to_string(), |this| visit::visit_item_trait(this, item));
    }

    fn visit_item_struct(&mut self, item: &syn::ItemStruct) {
        self.index.types.insert(item.ident.to_string());
        for field in &item.fields {
            let Some(name) = &field.ident else { continue };
            let field =
                Field { owner: item.ident.to_string(), ty: core_of(&field.ty).map(last_name) };
            self.index.fields.entry(name.to_string()).or_default().push(field);
        }
    }

    fn visit_item_enum(&mut self, item: &syn::ItemEnum) {
        self.index.types.insert(item.ident.to_string());
    }

    fn visit_item_type(&mut self, alias: &syn::ItemType) {
        let known = self.index.aliases.entry(alias.ident.to_string()).or_default();
        known.extend(words(alias.ty.to_token_stream()));
    }
}
